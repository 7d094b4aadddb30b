//! The handshake, with no I/O.
//!
//! ```text
//! dialler                           listener
//!   Hello: nonce, id, address   ->
//!                               <-  Challenge: nonce
//!   Proof                       ->
//!                               <-  Welcome: proof, terms
//!   Join: pass                  ->                    } on a second socket,
//!                               <-  Joined            } if the terms ask for one
//!   Ready: terms                ->
//! ```
//!
//! Where there is a choice of transports, Hello also has a proposal. To propose shared memory, the dialler first asks Where, and
//! then dials the Unix socket that Here names.
//!
//! Afterwards, a Ping gets a Pong. Either side may send Refuse, with a reason, at any time. The listener may send Retry instead of Welcome. The header
//! and Refuse are the same in every version, so that a mismatch can be named.

use nearwire_core::provider::{Proof, random};
use nearwire_core::{Address, Config, Key, Place, Result, Transport};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::link::Parameters;

const MAGIC: [u8; 8] = *b"nearwire";
const VERSION: u16 = 1;
/// Enough for the longest terms, and for the longest address with a proposal.
const MAX_BODY: usize = 2 * Parameters::MAX_BYTES;
const LONGEST_WHY: usize = 900;
const HEADER: usize = size_of::<Header>();

mod kind {
    pub(super) const REFUSE: u16 = 0;
    pub(super) const HELLO: u16 = 1;
    pub(super) const CHALLENGE: u16 = 2;
    pub(super) const PROOF: u16 = 3;
    pub(super) const WELCOME: u16 = 4;
    pub(super) const READY: u16 = 5;
    pub(super) const RETRY: u16 = 6;
    pub(super) const JOIN: u16 = 7;
    pub(super) const JOINED: u16 = 8;
    pub(super) const PING: u16 = 9;
    pub(super) const PONG: u16 = 10;
    pub(super) const WHERE: u16 = 11;
    pub(super) const HERE: u16 = 12;
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: U16,
    kind: U16,
    len: U32,
}

/// Followed by the dialler's own address, and then by any [`Proposal`]: one line for each field.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Hello {
    nonce: [u8; 32],
    id: EndpointId,
}

/// Followed by the link's parameters.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct TermsHeader {
    window: U32,
    wants_socket: U32,
}

/// Shows that a socket belongs to a connection. Both sides work it out from the key and their nonces.
pub(super) type Pass = [u8; 32];

/// Random, and different for every endpoint. Of two that dial each other at once, the lesser's dial stands.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(transparent)]
pub(crate) struct EndpointId([u8; 16]);

/// Who this endpoint is.
#[derive(Debug)]
pub(super) struct Identity {
    pub(super) id: EndpointId,
    pub(super) address: Address,
    /// Where an endpoint with a network address also listens for peers on its own host.
    annex: Option<Address>,
    key: Key,
}

impl Identity {
    pub(super) fn new(address: Address, annex: Option<Address>, key: Key) -> Result<Self> {
        Ok(Self { id: EndpointId(random()?), address, annex, key })
    }
}

/// A dialler that has proved that it holds the key.
#[derive(Debug)]
pub(crate) struct Caller {
    pub(crate) id: EndpointId,
    pub(crate) address: Address,
    pub(crate) proposal: Option<Proposal>,
}

/// The transport that a dialler wants to try, where there is a choice.
#[derive(Debug)]
pub(crate) struct Proposal {
    pub(crate) transport: String,
    /// Why it is that one.
    pub(crate) why: String,
}

impl Proposal {
    pub(crate) fn new(transport: Transport, passed_over: &[String]) -> Self {
        let why = match passed_over {
            [] => "it is the first choice".to_owned(),
            reasons => format!("not {}", reasons.join("; not ")),
        };
        let fits = |&(at, letter): &(usize, char)| at + letter.len_utf8() <= LONGEST_WHY;
        Self { transport: transport.to_string(), why: why.char_indices().take_while(fits).map(|it| it.1).collect() }
    }
}

/// What each side brings to a connection.
#[derive(Debug)]
pub(crate) struct Terms {
    pub(crate) window: usize,
    pub(crate) parameters: Parameters,
}

/// What two links can say to each other when their medium is silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Ping,
    Pong,
}

impl Call {
    pub(super) fn encode(self) -> Vec<u8> {
        encode(if self == Self::Ping { kind::PING } else { kind::PONG }, &[])
    }
}

/// What a message asks of the socket's owner.
#[derive(Debug)]
pub(super) enum Step {
    Reply(Vec<u8>),
    /// Answer with [`Handshake::terms`] or [`retry`].
    Authenticated(Caller),
    /// The peer's terms, less their descriptors. A dialler answers with [`Handshake::terms`], after it has joined a
    /// second socket if there is a pass for one.
    Terms(Terms, Option<Pass>),
    /// The socket is another connection's second. Answer with [`joined`].
    Join(Pass),
    Joined,
    Call(Call),
    /// Hang up, and dial this instead.
    Here(Address),
    /// Hang up, and dial again a little later.
    Retry,
    /// The peer has hung up, for this reason.
    Refused(String),
}

/// Why a handshake cannot go on, worded for either side.
pub(super) type Objection = String;

/// What the next message must be.
#[derive(Debug)]
pub(super) enum Handshake {
    Hello {
        is_at_annex: bool,
    },
    Here,
    Challenge(Transcript),
    Proof(Transcript, Caller),
    Welcome(Transcript),
    /// Nothing, until this side has stated its terms.
    Admission(Transcript),
    Ready,
    Joined,
    Nothing,
}

/// All that the proofs cover.
#[derive(Debug)]
pub(super) struct Transcript {
    hello: Vec<u8>,
    challenge: [u8; 32],
    /// The listener's name. Anyone can take a free name, and must not be able to pass a dialler's proof on from there.
    /// A path has permissions instead, and may be spelled differently on the two sides.
    name: String,
}

impl Transcript {
    fn new(hello: Vec<u8>, challenge: [u8; 32], listener: &Address) -> Self {
        let name = if let Place::Name(name) = listener.place() { name.clone() } else { String::new() };
        Self { hello, challenge, name }
    }

    fn proof(&self, me: &Identity, kind: u16) -> Proof {
        me.key.prove(&[&kind.to_le_bytes(), &self.hello, &self.challenge, self.name.as_bytes()])
    }

    fn pass(&self, me: &Identity, terms: &Terms) -> Option<Pass> {
        terms.parameters.wants_socket.then(|| self.proof(me, kind::JOIN).into())
    }

    /// Checks the proof at the start of `body`, and returns the rest.
    fn verify<'a>(&self, me: &Identity, kind: u16, body: &'a [u8]) -> Result<&'a [u8], Objection> {
        match body.split_first_chunk() {
            Some((&theirs, rest)) if Proof::from(theirs) == self.proof(me, kind) => Ok(rest),
            _ => Err(format!("the two sides hold different keys: give both the same {}", Key::VARIABLE)),
        }
    }
}

impl Handshake {
    /// Starts a dial, and returns the first message.
    pub(super) fn dial(me: &Identity, to: &Address, proposal: Option<&Proposal>) -> Result<(Self, Vec<u8>)> {
        let is_local = |it: &Proposal| me.annex.as_ref().is_some_and(|annex| annex.scheme() == it.transport);
        if proposal.is_some_and(is_local) && matches!(to.place(), Place::Net(_)) {
            return Ok((Self::Here, encode(kind::WHERE, &[])));
        }
        let proposal = proposal.map(|it| format!("\n{}\n{}", it.transport, it.why)).unwrap_or_default();
        let text = format!("{}{proposal}", me.address);
        let hello = [Hello { nonce: random()?, id: me.id }.as_bytes(), text.as_bytes()].concat();
        let message = encode(kind::HELLO, &[&hello]);
        Ok((Self::Challenge(Transcript::new(hello, [0; 32], to)), message))
    }

    /// Starts a second socket, and returns the first message.
    pub(super) fn join(pass: &Pass) -> (Self, Vec<u8>) {
        (Self::Joined, encode(kind::JOIN, &[pass]))
    }

    pub(super) fn awaits_terms(&self) -> bool {
        matches!(self, Self::Welcome(_) | Self::Ready)
    }

    /// Takes one whole message.
    pub(super) fn step(&mut self, me: &Identity, message: &[u8]) -> Result<Step, Objection> {
        let (header, body) = Header::read_from_prefix(message).map_err(|_| malformed())?;
        let (next, step) = match (std::mem::replace(self, Self::Nothing), header.kind.get()) {
            (_, kind::REFUSE) => (Self::Nothing, Step::Refused(printable(body))),
            _ if header.version != VERSION => {
                let (low, high) = (VERSION.min(header.version.get()), VERSION.max(header.version.get()));
                return Err(format!("one side speaks protocol version {low} and the other {high}: upgrade the older"));
            }
            (Self::Hello { is_at_annex }, kind::HELLO) => Self::greet(me, is_at_annex, body)?,
            (Self::Hello { .. }, kind::WHERE) => {
                let annex = me.annex.as_ref().ok_or("the listener does not offer it")?;
                (Self::Nothing, Step::Reply(encode(kind::HERE, &[annex.to_string().as_bytes()])))
            }
            (Self::Here, kind::HERE) => {
                // This answer is not authenticated, so it must lead to nothing but another endpoint.
                let annex = parse_address(body).filter(|it| matches!(it.place(), Place::Name(_)));
                (Self::Nothing, Step::Here(annex.ok_or_else(malformed)?))
            }
            (Self::Challenge(mut transcript), kind::CHALLENGE) => {
                transcript.challenge = body.try_into().map_err(|_| malformed())?;
                let proof: [u8; 32] = transcript.proof(me, kind::PROOF).into();
                (Self::Welcome(transcript), Step::Reply(encode(kind::PROOF, &[&proof])))
            }
            (Self::Proof(transcript, caller), kind::PROOF) => {
                transcript.verify(me, kind::PROOF, body)?;
                (Self::Admission(transcript), Step::Authenticated(caller))
            }
            (Self::Welcome(transcript), kind::WELCOME) => {
                let terms = parse_terms(transcript.verify(me, kind::WELCOME, body)?)?;
                let pass = transcript.pass(me, &terms);
                (Self::Nothing, Step::Terms(terms, pass))
            }
            (Self::Ready, kind::READY) => (Self::Nothing, Step::Terms(parse_terms(body)?, None)),
            (Self::Hello { .. }, kind::JOIN) => (Self::Nothing, Step::Join(body.try_into().map_err(|_| malformed())?)),
            (Self::Joined, kind::JOINED) => (Self::Nothing, Step::Joined),
            (Self::Challenge(_) | Self::Welcome(_) | Self::Joined | Self::Here, kind::RETRY) => {
                (Self::Nothing, Step::Retry)
            }
            (Self::Nothing, kind::PING) => (Self::Nothing, Step::Call(Call::Ping)),
            (Self::Nothing, kind::PONG) => (Self::Nothing, Step::Call(Call::Pong)),
            _ => return Err(malformed()),
        };
        *self = next;
        Ok(step)
    }

    fn greet(me: &Identity, is_at_annex: bool, body: &[u8]) -> Result<(Self, Step), Objection> {
        let (hello, text) = Hello::read_from_prefix(body).map_err(|_| malformed())?;
        let mut lines = text.splitn(3, |&byte| byte == b'\n');
        let address = lines.next().and_then(parse_address).ok_or_else(malformed)?;
        let mut lines = lines.map(printable);
        let proposal = lines.next().zip(lines.next()).map(|(transport, why)| Proposal { transport, why });
        if address.scheme() != me.address.scheme() {
            return Err(format!("the listener's transport is {}, not {}", me.address.scheme(), address.scheme()));
        }
        let challenge = random().map_err(|e| e.to_string())?;
        let listener = me.annex.as_ref().filter(|_| is_at_annex).unwrap_or(&me.address);
        let transcript = Transcript::new(body.to_vec(), challenge, listener);
        let reply = encode(kind::CHALLENGE, &[&challenge]);
        Ok((Self::Proof(transcript, Caller { id: hello.id, address, proposal }), Step::Reply(reply)))
    }

    /// The message that states this side's terms, and the pass that a second socket will show.
    pub(super) fn terms(&mut self, me: &Identity, terms: &Terms) -> (Vec<u8>, Option<Pass>) {
        let Parameters { bytes, wants_socket, .. } = &terms.parameters;
        let header =
            TermsHeader { window: U32::new(terms.window as u32), wants_socket: U32::new((*wants_socket).into()) };
        let Self::Admission(transcript) = self else { return (encode(kind::READY, &[header.as_bytes(), bytes]), None) };
        let (proof, pass): ([u8; 32], _) = (transcript.proof(me, kind::WELCOME).into(), transcript.pass(me, terms));
        *self = Self::Ready;
        (encode(kind::WELCOME, &[&proof, header.as_bytes(), bytes]), pass)
    }
}

fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace(char::is_control, " ")
}

fn parse_address(text: &[u8]) -> Option<Address> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn parse_terms(body: &[u8]) -> Result<Terms, Objection> {
    let (header, bytes) = TermsHeader::read_from_prefix(body).map_err(|_| malformed())?;
    let window = header.window.get() as usize;
    if window < Config::MIN_WINDOW {
        return Err(malformed());
    }
    Ok(Terms { window, parameters: Parameters { wants_socket: header.wants_socket != 0, ..bytes.to_vec().into() } })
}

/// The length of the message that starts with `received`, as far as that can be told yet.
pub(super) fn message_len(received: &[u8]) -> Result<usize, Objection> {
    match Header::read_from_prefix(received) {
        _ if !MAGIC.starts_with(&received[..received.len().min(MAGIC.len())]) => {
            Err("the other side is not a nearwire endpoint".into())
        }
        Ok((header, _)) if header.len.get() as usize > MAX_BODY => Err(malformed()),
        Ok((header, _)) => Ok(HEADER + header.len.get() as usize),
        Err(_) => Ok(HEADER),
    }
}

/// The last message of a side that gives up.
pub(super) fn refuse(reason: &str) -> Vec<u8> {
    encode(kind::REFUSE, &[&reason.as_bytes()[..reason.len().min(MAX_BODY)]])
}

/// The last message of a listener that cannot take a call just now.
pub(super) fn retry() -> Vec<u8> {
    encode(kind::RETRY, &[])
}

/// The listener's last message on a second socket.
pub(super) fn joined() -> Vec<u8> {
    encode(kind::JOINED, &[])
}

fn encode(kind: u16, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let header = Header { magic: MAGIC, version: VERSION.into(), kind: kind.into(), len: U32::new(body.len() as u32) };
    [header.as_bytes(), &body].concat()
}

fn malformed() -> Objection {
    "a handshake message was malformed".into()
}
