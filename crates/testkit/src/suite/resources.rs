//! What an endpoint uses, and what it says when there is no more. Measurements are made in helpers, which run alone.

use super::prelude::*;
use crate::os::Limit;

/// Sends each buffer again as soon as it is back, and lands each large message in the same place.
struct Recycler {
    spare: Vec<Payload>,
    place: Option<PayloadMut>,
    arrivals: u64,
}

impl Handler for Recycler {
    fn on_recv(&mut self, _: &mut impl Operations, _: Message<'_>) -> Result<()> {
        self.arrivals += 1;
        Ok(())
    }

    fn on_offer(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        match self.place.take_if(|_| offer.tag() == 1) {
            Some(place) => Ok(ops.receive(offer, place, Token(0))?),
            None => ops.deliver(offer),
        }
    }

    fn on_send(&mut self, _: &mut impl Operations, _: Token, done: Done<Payload>) -> Result<()> {
        self.spare.extend(done.buffer);
        done.result
    }

    fn on_landed(&mut self, _: &mut impl Operations, _: Token, done: Done<PayloadMut>) -> Result<()> {
        (self.place, self.arrivals) = (done.buffer, self.arrivals + 1);
        done.result
    }
}

pub fn steady_traffic_allocates_nothing<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LEN: usize = 100_000;
    const ROUNDS: u64 = 2000;
    let play = |actor: &mut Actor<E>, peer| {
        let spare = vec![vec![0u8; LEN].into(), Buffer::new(LEN)?.into(), vec![0u8; 64].into()];
        let mut handler = Recycler { spare, place: Some(vec![0u8; LEN].into()), arrivals: 0 };
        let mut before = 0;
        for round in 0..2 * ROUNDS {
            if round == ROUNDS {
                before = meter::allocations();
            }
            while !actor.has_room(peer) {
                actor.wait(&mut handler, None)?;
            }
            for len in [0, 8, 100, 3000] {
                actor.send(peer, 0, &[0; 3000][..len])?;
            }
            while let Some(payload) = handler.spare.pop() {
                actor.send_owned(peer, round % 2, payload, Token(0))?;
            }
            while handler.arrivals < 7 * (round + 1) || handler.spare.len() < 3 {
                actor.wait(&mut handler, None)?;
            }
        }
        // A queue may reach a new length once in a while, when the scheduler is unkind.
        let allocations = meter::allocations() - before;
        assert!(before > 0 && allocations < 20, "{allocations} allocations for {} messages", 14 * ROUNDS);
        Ok::<_, Error>(())
    };
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.connect(&helper.address()?)?;
        play(&mut actor, peer)
    });
    let (mut actor, mut helper) = (stage.actor()?, stage.spawn(1)?);
    // The helper's first messages wait for the handler that counts them.
    helper.channel().send(&actor.address().to_string())?;
    let mut first = Greeter(None);
    while first.0.is_none() {
        actor.wait(&mut first, None)?;
    }
    let peer = first.0.expect("it was waited for");
    actor.resume(peer);
    play(&mut actor, peer)?;
    actor.finish().0.and(helper.join())
}

/// Pauses the first peer before its first message.
struct Greeter(Option<Peer>);

impl Handler for Greeter {
    fn on_recv(&mut self, _: &mut impl Operations, _: Message<'_>) -> Result<()> {
        unreachable!("the peer is paused")
    }

    fn on_connect(&mut self, ops: &mut impl Operations, peer: Peer) -> Result<()> {
        ops.pause(*self.0.insert(peer));
        Ok(())
    }
}

/// A helper that echoes for everyone, and answers each line with its memory, descriptors, mappings and peers.
fn serve_and_report<E: Endpoint>(stage: &Stage<E>, helper: &mut Helper) -> Result<()> {
    let mut actor = stage.actor()?;
    helper.channel.send(&actor.address().to_string())?;
    loop {
        while !helper.channel.is_ready()? {
            actor.endpoint.wait(&mut actor.log, Some(Duration::from_millis(2)))?;
            for (peer, tag, message) in std::mem::take(&mut actor.log.messages) {
                // A peer that has left gets no reply.
                let _ = actor.send(peer, tag, &message[..message.len().min(MAX_SEND)]);
            }
        }
        if helper.channel.receive()? == "leave" {
            return Ok(());
        }
        let peers = actor.log.connected.len() - actor.log.closed.len();
        let usage = [meter::memory(), meter::descriptors(), meter::mappings("nearwire"), peers];
        helper.channel.send(&usage.map(|number| number.to_string()).join(" "))?;
    }
}

/// The server's memory, descriptors and mappings, once it has this many peers.
fn usage(server: &mut nearwire_launch::Rank, peers: usize) -> Result<[usize; 3]> {
    loop {
        server.channel().send("report")?;
        let numbers: Vec<usize> = server.channel().receive()?.split(' ').flat_map(str::parse).collect();
        if numbers[3] == peers {
            return Ok([numbers[0], numbers[1], numbers[2]]);
        }
    }
}

/// Connects, and passes enough through the connection to touch all its buffers.
fn wear_in<E: Endpoint>(stage: &Stage<E>, address: &Address) -> Result<(Actor<E>, Peer)> {
    let mut actor = stage.actor()?;
    let peer = actor.connect(address)?;
    for tag in 0..640 {
        actor.post(peer, tag, if tag % 16 == 0 { 20_000 } else { 8 })?;
        actor.until(|log| log.messages.len() as u64 > tag)?;
    }
    Ok((actor, peer))
}

pub fn a_peer_costs_under_a_mebibyte<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const PEERS: usize = 8;
    stage.helpers(|helper| serve_and_report(stage, helper));
    let mut server = stage.spawn(1)?;
    let address = server.channel().receive()?.parse()?;
    let _first = wear_in(stage, &address)?;
    let [before, ..] = usage(&mut server, 1)?;
    let _rest = (0..PEERS).map(|_| wear_in(stage, &address)).collect::<Result<Vec<_>>>()?;
    let [after, ..] = usage(&mut server, 1 + PEERS)?;
    assert!(before < after && after - before < PEERS << 20, "each took {} bytes", (after - before) / PEERS);
    Ok(())
}

pub fn connections_leave_nothing_behind<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| serve_and_report(stage, helper));
    let mut server = stage.spawn(1)?;
    let address: Address = server.channel().receive()?.parse()?;
    let mut usages = Vec::new();
    for _ in 0..2 {
        for round in 0..30 {
            let mut actor = stage.actor()?;
            let peer = actor.connect(&address)?;
            actor.post_pooled(peer, 0, LARGE)?;
            actor.post(peer, 1, LARGE)?;
            actor.until(|log| log.messages.len() == 2)?;
            if round % 2 == 0 {
                actor.close(peer)
            } else {
                actor.abort(peer)
            }
            assert_eq!(actor.ending(peer).is_ok(), round % 2 == 0);
        }
        usages.push(usage(&mut server, 0)?);
    }
    let [[memory, descriptors, mappings], after] = usages[..] else { unreachable!() };
    // The pool keeps what it needed at once, and one connection may overlap the last. A leak would be 15 buffers or more.
    assert!(after[0] < memory + 6 * LARGE && after[1] <= descriptors + 2 && after[2] <= mappings + 2, "{usages:?}");
    server.channel().send("leave").and(server.join())
}

pub fn running_out_of_descriptors_is_named<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        helper.channel.send(&actor.address().to_string())?;
        let mut ballast = Vec::new();
        // Each line is how many more descriptors it may open.
        while let Ok(spare) = actor.hear(&mut helper.channel)?.parse::<usize>() {
            actor.idle(BRIEFLY / 10)?;
            os::set_limit(Limit::Descriptors, Some(200))?;
            ballast.extend(std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()));
            ballast.truncate(ballast.len() - spare);
            helper.channel.send("ready")?;
        }
        Ok(())
    });
    let mut helper = stage.spawn(1)?;
    let address: Address = helper.channel().receive()?.parse()?;
    let mut refusals = 0;
    for spare in 0.. {
        helper.channel().send(&spare.to_string()).and(helper.channel().receive())?;
        let mut actor = stage.actor()?;
        let peer = actor.connect(&address)?;
        actor.post(peer, 0, 8)?;
        actor.close(peer);
        match actor.ending(peer) {
            Ok(()) => break,
            failure => names(failure, "RLIMIT_NOFILE is 200"),
        }
        refusals += 1;
    }
    assert!((1..20).contains(&refusals));
    helper.channel().send("leave").and(helper.join())
}

pub fn running_out_of_addresses_is_named<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const HUGE: usize = 200 << 20;
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        actor.log.hold_offers = true;
        let peer = actor.dial(&helper.address()?)?;
        let into = vec![0u8; HUGE];
        os::set_limit(Limit::Addresses, Some(meter::status("VmSize") + HUGE / 4))?;
        helper.channel.send("limited")?;
        names(actor.alloc(HUGE), "RLIMIT_AS");

        // With nowhere to put it, a message is refused by name. With somewhere, it arrives, by whatever route is left.
        let offer = actor.offer()?;
        actor.deliver(offer)?;
        names(actor.until(|log| !log.messages.is_empty()), "RLIMIT_AS");
        let offer = actor.offer()?;
        actor.receive(offer, into.into(), Token(0))?;
        actor.ending(peer)?;
        os::set_limit(Limit::Addresses, None)?;
        let (_, done) = actor.log.landed.remove(0);
        done.result.and(pattern::verify(&done.buffer.expect("it comes back"), 1))
    });
    let mut actor = stage.actor()?;
    let (mut helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    actor.hear(helper.channel())?;
    actor.post_pooled(peer, 0, HUGE)?;
    actor.post_pooled(peer, 1, HUGE)?;
    let (verdict, log) = actor.finish();
    assert!(matches!(log.sent[..], [(_, Done { result: Err(Error::Declined), .. }), (_, Done { result: Ok(()), .. })]));
    verdict.and(helper.join())
}
