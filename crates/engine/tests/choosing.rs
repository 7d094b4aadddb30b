//! A choice of two simulated transports, of which the first may fail at any step, on either side.

use nearwire_core::{Class, Config, Counter, Endpoint, Error, Key, Operations, Peer, Result, Token, Transport};
use nearwire_engine::{Engine, Mixed, Unrouted};
use nearwire_testkit::sim::{Defect, Modes, Network, SimLink};
use nearwire_testkit::{Actor, names, pattern, step_until};

type Chooser = Actor<Engine<Mixed<SimLink, Mixed<SimLink, Unrouted>>>>;

const SECOND: Transport = Transport::network("second");
const DEFECTS: [Defect; 3] = [Defect::Prepare, Defect::Establish, Defect::Deliver];

struct World {
    first: Transport,
    network: Network,
    config: Config,
}

impl World {
    fn new(seed: u64) -> Result<Self> {
        let modes = Modes { byte_stream: seed & 1 != 0, delayed: seed & 2 != 0, ..Modes::default() };
        let first = if seed & 4 == 0 { Transport::local("first") } else { Transport::network("first") };
        Ok(Self { first, network: Network::new(seed, modes), config: Config::default().with_key(Key::random()?) })
    }

    fn open(&self, [first, second]: [Option<Defect>; 2]) -> Result<Chooser> {
        let engine = Engine::open_with_choices(&self.config, Transport::AUTO, &[self.first, SECOND], |stats, _| {
            let maker = |transport, defect| {
                let (network, stats) = (self.network.clone(), stats.clone());
                move || Ok::<_, Error>(SimLink::new(network.clone(), stats.register(transport, &[]), defect))
            };
            let rest = Mixed::new(SECOND, maker(SECOND, second), Unrouted::new(stats.register(Transport::AUTO, &[])));
            Ok(Mixed::new(self.first, maker(self.first, first), rest))
        });
        engine.map(Actor::new)
    }
}

/// Dials, and sends a small and a large message at once.
fn greet(both: &mut [Chooser; 2], from: usize) -> Result<Peer> {
    let address = both[1 - from].address().clone();
    let peer = both[from].connect(&address)?;
    both[from].send(peer, 1, &pattern::make(100, 1))?;
    both[from].send_owned(peer, 2, pattern::make(100_000, 2).into(), Token(0))?;
    Ok(peer)
}

fn close(both: &mut [Chooser; 2]) -> Result<()> {
    let peer = both[0].log.connected[0];
    both[0].close(peer);
    step_until(both, |both| both.iter().all(|it| !it.log.closed.is_empty()))?;
    assert!(both.iter().all(|it| (it.log.connected.len(), it.log.closed.len()) == (1, 1)));
    both.iter().try_for_each(|it| it.log.closed[0].1.clone())
}

#[test]
fn what_was_sent_early_goes_by_the_first_transport_that_works() -> Result<()> {
    let defects = DEFECTS.into_iter().flat_map(|defect| [[Some(defect), None], [None, Some(defect)]]);
    for (seed, defects) in (0..).zip(defects.chain([[None; 2]]).flat_map(|defects| [defects; 24])) {
        let world = World::new(seed)?;
        let mut both = [world.open([defects[0], None])?, world.open([defects[1], None])?];
        greet(&mut both, 0)?;
        // The other side dials too: at once, or in the middle of the attempts.
        (0..seed % 3 * fastrand::u64(..20)).try_for_each(|_| both[fastrand::usize(..2)].step().map(drop))?;
        greet(&mut both, 1)?;
        step_until(&mut both, |both| both.iter().all(|it| it.log.messages.len() == 2 && it.log.sent.len() == 1))?;

        let defect = defects[0].or(defects[1]);
        let chosen = defect.map_or(world.first, |_| SECOND);
        for actor in &both {
            assert_eq!(actor.log.verified_tags()?, [1, 2]);
            let info = actor.peer(actor.log.connected[0]).expect("it is open");
            let why = info.why.expect("it was chosen");
            assert_eq!((info.transport, why.starts_with("not first: ")), (chosen, defect.is_some()), "{why}");
            assert!(why.contains(&defect.map_or("the first choice".into(), |it| format!("cannot {it:?}"))), "{why}");
            assert_eq!(actor.stats().get(chosen, Class::PointToPoint, Counter::SentMessages).value, 2);
        }
        close(&mut both)?;
    }
    Ok(())
}

#[test]
fn if_none_works_the_error_has_every_reason_and_the_listener_hears_nothing() -> Result<()> {
    for (seed, defect) in (0..24).zip(DEFECTS.into_iter().cycle()) {
        let world = World::new(seed)?;
        let mut both = [world.open([Some(Defect::Establish), None])?, world.open([None, Some(defect)])?];
        let peer = greet(&mut both, 0)?;
        step_until(&mut both, |both| !both[0].log.closed.is_empty())?;
        for words in ["first: it cannot Establish; second: ", &format!("it cannot {defect:?}")] {
            names(both[0].log.ending(peer).expect("it has ended"), words);
        }
        assert!(both[0].log.sent[0].1.buffer.is_some() && both[0].log.connected.is_empty());
        assert!(both[1].log.connected.is_empty() && both[1].log.closed.is_empty());
    }
    Ok(())
}

#[test]
fn an_abort_at_any_step_ends_the_search() -> Result<()> {
    for seed in 0..120 {
        let world = World::new(seed)?;
        let mut both = [world.open([None; 2])?, world.open([Some(DEFECTS[seed as usize % 3]), None])?];
        let peer = greet(&mut both, 0)?;
        (0..seed / 2).try_for_each(|_| both[fastrand::usize(..2)].step().map(drop))?;
        both[0].abort(peer);
        step_until(&mut both, |both| both[0].log.ending(peer).is_some())?;
        names(both[0].log.ending(peer).expect("it has ended"), "aborted");
        assert_eq!(both[0].log.sent.len(), 1);
        step_until(&mut both, |both| both[1].log.closed.len() == both[1].log.connected.len())?;
    }
    Ok(())
}
