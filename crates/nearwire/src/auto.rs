//! The endpoint that takes the best transport for each peer.

use nearwire_core::{Config, Result, Transport};
use nearwire_engine::{Engine, Mixed, Unrouted};

/// Reliable UDP is there only for whoever names it.
const BEST_FIRST: &[Transport] = &[Transport::SHM, Transport::VERBS, Transport::TCP];

/// Defines a type that puts a transport's link in front of the rest, if the transport is in this build.
macro_rules! layers {
    ($($name:ident = $feature:literal: $link:ty;)*) => {$(
        #[cfg(feature = $feature)]
        type $name<Rest> = Mixed<$link, Rest>;
        #[cfg(not(feature = $feature))]
        type $name<Rest> = Rest;
    )*};
}

layers! {
    Shm = "shm": nearwire_shm::ShmLink;
    Verbs = "verbs": nearwire_verbs::VerbsLink;
    Tcp = "tcp": nearwire_tcp::TcpLink;
    Udp = "udp": nearwire_udp::UdpLink;
}

pub(crate) type AutoEndpoint = Engine<Shm<Verbs<Tcp<Udp<Unrouted>>>>>;

pub(crate) fn open(config: &Config) -> Result<AutoEndpoint> {
    let choices = crate::overriding_transport()?.map_or(BEST_FIRST.to_vec(), |only| vec![only]);
    Engine::open_with_choices(config, Transport::AUTO, &choices, |stats, signals| {
        let kit = || (stats.clone(), signals.clone());
        let links = Unrouted::new(stats.register(Transport::AUTO, &[]));
        #[cfg(feature = "udp")]
        let links = {
            let (config, (stats, signals)) = (config.clone(), kit());
            Mixed::new(Transport::UDP, move || Ok(nearwire_udp::UdpLink::new(&config, &stats, &signals)), links)
        };
        #[cfg(feature = "tcp")]
        let links = {
            let (settings, (stats, signals)) = (nearwire_tcp::Settings::from_environment()?, kit());
            Mixed::new(Transport::TCP, move || nearwire_tcp::TcpLink::new(&settings, &stats, &signals), links)
        };
        #[cfg(feature = "verbs")]
        let links = {
            let (settings, config) = (nearwire_verbs::Settings::from_environment()?, config.clone());
            let (stats, signals) = kit();
            let make = move || nearwire_verbs::VerbsLink::new(&config, &settings, &stats, &signals);
            Mixed::new(Transport::VERBS, make, links)
        };
        #[cfg(feature = "shm")]
        let links = {
            let (settings, (stats, signals)) = (nearwire_shm::Settings::from_environment()?, kit());
            Mixed::new(Transport::SHM, move || nearwire_shm::ShmLink::new(&settings, &stats, &signals), links)
        };
        Ok(links)
    })
}
