//! A [`Link`] that is made of others, of which each peer has one.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use nearwire_core::provider::{Access, Registered};
use nearwire_core::stats::Counters;
use nearwire_core::{Error, Payload, PayloadMut, Peer, Result, Transport};

use crate::link::{Attempt, Event, Grant, Job, Limits, Link, Meeting, Parameters, Pass, Sleep, Source, Space};
use crate::link::{Ticket, TransferId};

/// After this many runs in a row from one side of a [`Mixed`], the other is asked first.
const STREAK: u8 = 8;

/// One transport's link, in front of the `Rest`: more of these, and at last [`Unrouted`].
///
/// The link is made when the first peer is [routed](Link::route) to it, and costs nothing until then.
pub struct Mixed<L, Rest> {
    transport: Transport,
    make: Box<dyn FnMut() -> Result<L> + Send>,
    link: Option<L>,
    /// Whether each peer is this link's, by its index.
    has: Vec<bool>,
    rest: Rest,
    /// Whether this link is asked for bytes before the rest, and how many runs in a row the one that is has had.
    is_first: bool,
    streak: u8,
    has_left_thread: bool,
}

impl<L, Rest> Mixed<L, Rest> {
    /// Adds the link that `make` makes for `transport`. If that fails, it is tried again for the next peer.
    pub fn new(transport: Transport, make: impl FnMut() -> Result<L> + Send + 'static, rest: Rest) -> Self {
        Self {
            transport,
            make: Box::new(make),
            link: None,
            has: Vec::new(),
            rest,
            is_first: true,
            streak: 0,
            has_left_thread: false,
        }
    }
}

/// Calls a method of whichever link has the peer. The two may return different types, which are then wrapped.
macro_rules! routed {
    ($mixed:ident.$method:ident($peer:ident $(, $argument:expr)*) $(.$map:ident(Either))?) => {
        match &mut $mixed.link {
            Some(link) if $mixed.has.get($peer.index()) == Some(&true) => {
                link.$method($peer $(, $argument)*)$(.$map(Either::Own))?
            }
            _ => $mixed.rest.$method($peer $(, $argument)*)$(.$map(Either::Rest))?,
        }
    };
}

impl<L: Link, Rest: Link> Link for Mixed<L, Rest> {
    type Inbox = Inboxes<L::Inbox, Rest::Inbox>;
    type View = Either<L::View, Rest::View>;

    fn counters(&self) -> &Counters {
        self.rest.counters()
    }

    fn route(&mut self, peer: Peer, transport: Transport) -> Result<()> {
        self.has.resize(self.has.len().max(peer.index() + 1), false);
        self.has[peer.index()] = transport == self.transport;
        if transport != self.transport {
            return self.rest.route(peer, transport);
        }
        if self.link.is_none() {
            let mut link = (self.make)()?;
            link.share_regions();
            self.has_left_thread.then(|| link.leave_thread()).transpose()?;
            self.link = Some(link);
        }
        Ok(())
    }

    fn prepare(&mut self, peer: Peer, meeting: Meeting<'_>) -> Result<Parameters> {
        routed!(self.prepare(peer, meeting))
    }

    fn establish(&mut self, peer: Peer, theirs: Parameters) -> Result<Limits> {
        routed!(self.establish(peer, theirs))
    }

    #[inline(always)]
    fn reserve(&mut self, peer: Peer, len: usize) -> Option<impl Space> {
        routed!(self.reserve(peer, len).map(Either))
    }

    #[inline]
    fn flush(&mut self) {
        self.link.iter_mut().for_each(L::flush);
        self.rest.flush();
    }

    fn is_drained(&mut self, peer: Peer) -> bool {
        routed!(self.is_drained(peer))
    }

    #[inline]
    fn receive(&mut self, inbox: &mut Self::Inbox) -> Option<Peer> {
        let peer = [self.is_first, !self.is_first].into_iter().find_map(|is_own| {
            inbox.is_own = is_own;
            if is_own { self.link.as_mut()?.receive(&mut inbox.own) } else { self.rest.receive(&mut inbox.rest) }
        })?;
        self.streak = (self.streak + 1) % STREAK;
        self.is_first = inbox.is_own == (self.streak != 0);
        Some(peer)
    }

    fn expose(&mut self, peer: Peer, id: TransferId, payload: Payload) -> Ticket {
        routed!(self.expose(peer, id, payload))
    }

    fn retract(&mut self, peer: Peer, id: TransferId) {
        routed!(self.retract(peer, id))
    }

    fn fetch(&mut self, peer: Peer, source: Source, into: PayloadMut) {
        routed!(self.fetch(peer, source, into))
    }

    fn cancel(&mut self, peer: Peer, id: TransferId) {
        routed!(self.cancel(peer, id))
    }

    fn view(&mut self, peer: Peer, source: Source) -> Option<Self::View> {
        routed!(self.view(peer, source).map(Either))
    }

    fn grant(&mut self, peer: Peer, region: &Arc<Registered>) -> Option<Grant> {
        routed!(self.grant(peer, region))
    }

    fn withdraw(&mut self, region: &Registered, peers: &[Peer]) {
        let (own, others): (Vec<_>, Vec<_>) = peers.iter().partition(|peer| self.has[peer.index()]);
        self.link.iter_mut().for_each(|link| link.withdraw(region, &own));
        self.rest.withdraw(region, &others);
    }

    #[inline(always)]
    fn attempt(&mut self, peer: Peer, pass: &Pass, access: Access<'_>) -> Attempt {
        routed!(self.attempt(peer, pass, access))
    }

    fn start(&mut self, peer: Peer, pass: &Pass, job: Job) {
        routed!(self.start(peer, pass, job))
    }

    #[inline]
    fn poll(&mut self) -> bool {
        self.link.as_mut().is_some_and(L::poll) | self.rest.poll()
    }

    #[inline]
    fn event(&mut self) -> Option<Event> {
        self.link.as_mut().and_then(L::event).or_else(|| self.rest.event())
    }

    fn hang_up(&mut self, peer: Peer) {
        routed!(self.hang_up(peer))
    }

    fn on_asked(&mut self, peer: Peer) {
        routed!(self.on_asked(peer))
    }

    fn on_awake(&mut self, peer: Peer) {
        routed!(self.on_awake(peer))
    }

    fn disconnect(&mut self, peer: Peer) {
        routed!(self.disconnect(peer))
    }

    fn tick(&mut self) {
        self.link.iter_mut().for_each(L::tick);
        self.rest.tick();
    }

    #[inline]
    fn spin(&mut self, turns: u32) {
        self.link.iter_mut().for_each(|link| link.spin(turns));
        self.rest.spin(turns);
    }

    fn leave_thread(&mut self) -> Result<()> {
        self.has_left_thread = true;
        self.link.iter_mut().try_for_each(L::leave_thread).and_then(|()| self.rest.leave_thread())
    }

    fn arm(&mut self) -> Sleep {
        self.link.as_mut().map_or(Sleep::Indefinitely, L::arm).min(self.rest.arm())
    }
}

impl<L, Rest: fmt::Debug> fmt::Debug for Mixed<L, Rest> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mixed").field("transport", &self.transport).field("rest", &self.rest).finish_non_exhaustive()
    }
}

/// The inbox of a [`Mixed`].
#[derive(Debug, Default)]
pub struct Inboxes<Own, Rest> {
    own: Own,
    rest: Rest,
    is_own: bool,
}

impl<Own: AsRef<[u8]>, Rest: AsRef<[u8]>> AsRef<[u8]> for Inboxes<Own, Rest> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        if self.is_own { self.own.as_ref() } else { self.rest.as_ref() }
    }
}

/// Something of a [`Mixed`]'s own link, or of one of the rest.
#[derive(Clone, Debug)]
pub enum Either<Own, Rest> {
    Own(Own),
    Rest(Rest),
}

impl<Own: AsRef<[u8]>, Rest: AsRef<[u8]>> AsRef<[u8]> for Either<Own, Rest> {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Own(own) => own.as_ref(),
            Self::Rest(rest) => rest.as_ref(),
        }
    }
}

impl<Own: Space, Rest: Space> Space for Either<Own, Rest> {
    #[inline(always)]
    fn write(self, fill: impl FnOnce(&mut [u8])) {
        match self {
            Self::Own(own) => own.write(fill),
            Self::Rest(rest) => rest.write(fill),
        }
    }
}

/// What is behind the last [`Mixed`]. It has the peers that no link has, which never connect.
#[derive(Debug)]
pub struct Unrouted {
    gone: VecDeque<Peer>,
    counters: Counters,
}

impl Unrouted {
    /// `counters` is for the endpoint's work that belongs to no one link.
    pub fn new(counters: Counters) -> Self {
        Self { gone: VecDeque::new(), counters }
    }
}

enum NoSpace {}

impl Space for NoSpace {
    fn write(self, _: impl FnOnce(&mut [u8])) {}
}

/// Writes methods that are called only for a peer that has been prepared.
macro_rules! unreachable_methods {
    ($(fn $name:ident($($type:ty),*) $(-> $returns:ty)?;)*) => {$(
        fn $name(&mut self, _: Peer $(, _: $type)*) $(-> $returns)? {
            unreachable!("no peer is prepared")
        }
    )*};
}

impl Link for Unrouted {
    type Inbox = [u8; 0];
    type View = [u8; 0];

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn route(&mut self, _: Peer, _: Transport) -> Result<()> {
        Err(Error::invalid("it is not in this build"))
    }

    fn prepare(&mut self, _: Peer, _: Meeting<'_>) -> Result<Parameters> {
        Err(Error::Protocol("it has named no transport"))
    }

    unreachable_methods! {
        fn establish(Parameters) -> Result<Limits>;
        fn is_drained() -> bool;
        fn expose(TransferId, Payload) -> Ticket;
        fn retract(TransferId);
        fn fetch(Source, PayloadMut);
        fn cancel(TransferId);
        fn view(Source) -> Option<Self::View>;
        fn hang_up();
    }

    #[inline]
    fn reserve(&mut self, _: Peer, _: usize) -> Option<impl Space> {
        None::<NoSpace>
    }

    #[inline]
    fn flush(&mut self) {}

    #[inline]
    fn receive(&mut self, _: &mut Self::Inbox) -> Option<Peer> {
        None
    }

    #[inline]
    fn poll(&mut self) -> bool {
        false
    }

    #[inline]
    fn event(&mut self) -> Option<Event> {
        self.gone.pop_front().map(Event::Gone)
    }

    fn disconnect(&mut self, peer: Peer) {
        self.gone.push_back(peer);
    }

    fn arm(&mut self) -> Sleep {
        if self.gone.is_empty() { Sleep::Indefinitely } else { Sleep::Busy }
    }
}
