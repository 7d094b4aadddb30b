//! The devices of this host, and which port a connection leaves by.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::{cmp, io};

use nearwire_core::{Error, Result};

use crate::Settings;
use crate::port::{Mtu, Port};
use crate::sys::Device;

/// The open devices that the settings allow.
#[derive(Debug)]
pub(crate) struct Fabric {
    pub(crate) devices: Vec<Arc<Device>>,
    settings: Settings,
    /// Whether the program named the interface for its control sockets, and so means the data to go there too.
    has_interface: bool,
}

/// This side's part of a connection's route.
#[derive(Clone, Debug)]
pub(crate) struct Exit {
    /// An index into [`Fabric::devices`].
    pub(crate) device: usize,
    /// With only the GIDs that may be used, the best first, and the MTU that is wanted.
    pub(crate) port: Port,
    /// This side's address on the control socket.
    pub(crate) local: Option<IpAddr>,
    /// An index into the port's table, and the key there.
    pub(crate) partition: (u16, u16),
    pub(crate) service_level: u8,
    pub(crate) traffic_class: u8,
}

fn unusable(message: String) -> Error {
    Error::System { kind: io::ErrorKind::NotFound, message: message.into() }
}

fn device_names() -> Result<Vec<String>> {
    const CURE: &str =
        "install rdma-core's providers and load the driver, or add a soft-RoCE device with `rdma link add`";
    let list = ibverbs::devices().map_err(|e| match e.raw_os_error() {
        Some(libc::ENOSYS) => unusable(format!("this kernel has no RDMA support loaded: {CURE}")),
        _ => Error::system("list the RDMA devices", e),
    })?;
    let names: Vec<_> = list.iter().filter_map(|device| Some(device.name()?.to_string_lossy().into_owned())).collect();
    if names.is_empty() {
        return Err(unusable(format!("there is no RDMA device: {CURE}. A container needs /dev/infiniband")));
    }
    Ok(names)
}

fn open(name: &str) -> Result<Arc<Device>> {
    let device = Device::open(name).map_err(|e| Error::system(format_args!("open {name} under /dev/infiniband"), e))?;
    if !device.is_infiniband_transport || device.limits.max_srq == 0 || device.limits.max_qp_rd_atom == 0 {
        return Err(unusable(format!("{name} is not InfiniBand or RoCE with shared receive queues and RDMA read")));
    }
    Ok(Arc::new(device))
}

impl Fabric {
    /// Fails unless some port could carry a connection now.
    pub(crate) fn open(settings: &Settings, has_interface: bool) -> Result<Self> {
        settings.validate()?;
        let names = device_names()?;
        let allowed = |name: &&String| settings.device.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(name));
        let (mut devices, mut failure) = (Vec::new(), None);
        for name in names.iter().filter(allowed) {
            open(name).map_or_else(|error| failure = Some(error), |device| devices.push(device));
        }
        if devices.is_empty() {
            let (only, names) = (settings.device.as_deref().unwrap_or_default(), names.join(", "));
            let absent = format!("there is no RDMA device {only:?} (NEARWIRE_VERBS_DEVICE): this host has {names}");
            return Err(failure.unwrap_or_else(|| unusable(absent)));
        }
        let fabric = Self { devices, settings: settings.clone(), has_interface };
        fabric.exit(None).map(|_| fabric)
    }

    /// Every port, with the index of its device. A device that cannot be asked has gone.
    pub(crate) fn ports(&self) -> impl Iterator<Item = (usize, Port)> {
        let of_device =
            |(at, device): (_, &Arc<Device>)| device.ports().into_iter().flatten().map(move |port| (at, port));
        self.devices.iter().enumerate().flat_map(of_device)
    }

    /// The way to a peer, given this side's address on the control socket and the peer's.
    pub(crate) fn exit(&self, addresses: Option<(SocketAddr, SocketAddr)>) -> Result<Exit> {
        let addresses = addresses.filter(|(local, _)| !local.ip().is_loopback());
        let local = addresses.map(|(local, _)| local.ip());
        #[cfg(feature = "rdmacm")]
        if let Some((from, to)) = addresses.filter(|_| self.settings.rdmacm != Some(false)) {
            match self.resolve(from, to) {
                Err(error) if self.settings.rdmacm.is_none() => tracing::debug!(%error, "choosing without librdmacm"),
                exit => return exit,
            }
        }
        self.choose(&self.settings, local)
    }

    /// What librdmacm finds fills in what the settings leave open.
    #[cfg(feature = "rdmacm")]
    fn resolve(&self, from: SocketAddr, to: SocketAddr) -> Result<Exit> {
        let found = crate::sys::cm::resolve(from, to);
        let found = found.map_err(|e| Error::system(format_args!("find a way to {} with librdmacm", to.ip()), e))?;
        let set = &self.settings;
        let settings = Settings {
            device: set.device.clone().or(Some(found.device)),
            port: set.port.or(Some(found.port)),
            mtu: set.mtu.or(found.mtu.map(Mtu::bytes)),
            partition_key: set.partition_key.or(Some(found.partition_key)),
            service_level: set.service_level.or(Some(found.service_level)),
            traffic_class: set.traffic_class.or(Some(found.traffic_class)),
            ..set.clone()
        };
        self.choose(&settings, Some(found.gid.to_canonical()))
    }

    fn choose(&self, settings: &Settings, local: Option<IpAddr>) -> Result<Exit> {
        let (device, port) = best_port(self.ports().collect(), settings, local, self.has_interface)?;
        // The top bit says whether membership is full, and is the subnet manager's to set.
        let is_wanted = |&(_, key): &(u16, u16)| settings.partition_key.is_none_or(|only| (only ^ key) << 1 == 0);
        let keys = self.devices[device].partition_keys(port.number);
        let keys = keys.map_err(|e| Error::system(format_args!("read the partition keys of {port}"), e))?;
        let partition = (0..).zip(keys).find(is_wanted).ok_or_else(|| {
            let key = settings.partition_key.unwrap_or_default();
            unusable(format!("{port} is not in partition {key:#06x} (NEARWIRE_VERBS_PKEY)"))
        })?;
        let [service_level, traffic_class] = [settings.service_level, settings.traffic_class].map(|it| it.unwrap_or(0));
        Ok(Exit { device, port, local, partition, service_level, traffic_class })
    }
}

/// InfiniBand comes first, since it is there to be used, unless the program named an interface. Then comes the port that
/// has the control socket's address, since that is known to reach the peer. Then the fastest.
fn best_port(
    ports: Vec<(usize, Port)>,
    settings: &Settings,
    local: Option<IpAddr>,
    has_interface: bool,
) -> Result<(usize, Port)> {
    let (mut usable, mut reasons) = (Vec::new(), Vec::new());
    for (device, mut port) in ports {
        port.gids.retain(|gid| settings.gid.is_none_or(|only| only == gid.index));
        port.gids.sort_by_key(|gid| cmp::Reverse((Some(gid.ip()) == local, gid.family())));
        port.mtu = settings.mtu.and_then(Mtu::from_bytes).map_or(port.mtu, |mtu| mtu.min(port.mtu));
        let reason = match settings {
            Settings { device: Some(only), .. } if !only.eq_ignore_ascii_case(&port.device) => continue,
            Settings { port: Some(only), .. } if *only != port.number => {
                format!("is not port {only}, which was asked for")
            }
            _ if !port.is_active && port.is_ethernet => "is down".to_owned(),
            _ if !port.is_active => "is down, or its subnet has no manager".to_owned(),
            Settings { gid: Some(only), .. } if port.gids.is_empty() => {
                format!("has no GID {only} (NEARWIRE_VERBS_GID)")
            }
            _ if port.gids.is_empty() => "has no GID: give its interface an IP address".to_owned(),
            _ => {
                usable.push((device, port));
                continue;
            }
        };
        reasons.push(format!("{port} {reason}"));
    }
    let merit = |(_, port): &(usize, Port)| {
        let is_local = local.is_some_and(|ip| port.has(ip));
        let is_routable = port.gids.iter().any(|gid| gid.is_routable());
        cmp::Reverse((is_local && has_interface, !port.is_ethernet, is_local, is_routable, port.megabits))
    };
    usable
        .into_iter()
        .min_by_key(merit)
        .ok_or_else(|| unusable(format!("no RDMA port can be used: {}", reasons.join("; "))))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::port::{Gid, GidKind};

    /// Each address gives a RoCEv1 and a RoCEv2 GID, as on a Mellanox device. With none, it is an InfiniBand port.
    pub(crate) fn port(device: &str, gigabits: u32, addresses: &[&str]) -> Port {
        let roce = addresses.iter().flat_map(|address| [(*address, GidKind::RoceV1), (*address, GidKind::RoceV2)]);
        let all = roce.chain(addresses.is_empty().then_some(("fe80::7", GidKind::InfiniBand)));
        Port {
            device: device.into(),
            number: 1,
            is_active: true,
            is_ethernet: !addresses.is_empty(),
            needs_global_routing: false,
            lid: 7,
            mtu: Mtu::from_bytes(4096).unwrap(),
            longest_message: 1 << 30,
            megabits: 1000 * gigabits,
            gids: (0..)
                .zip(all)
                .map(|(index, (text, kind))| Gid { address: text.parse().unwrap(), index, kind })
                .collect(),
        }
    }

    fn choice(ports: &[Port], settings: &Settings, local: &str, has_interface: bool) -> String {
        match best_port(ports.iter().cloned().enumerate().collect(), settings, local.parse().ok(), has_interface) {
            Ok((_, port)) => format!("{port} {}", port.gids[0].index),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_port_follows_the_control_socket_or_else_is_the_best() {
        let unset = &Settings::default();
        let mut ports = vec![
            port("bare", 400, &["fe80::1"]),
            port("slow", 25, &["fe80::2", "::ffff:10.0.0.1", "::ffff:10.0.9.1"]),
            port("fast", 200, &["fe80::3", "fd00::3", "::ffff:10.1.0.1"]),
        ];
        assert_eq!(choice(&ports, unset, "10.0.9.1", false), "slow:1 5");
        assert_eq!(choice(&ports, unset, "fd00::3", false), "fast:1 3");
        assert_eq!(choice(&ports, unset, "192.168.0.1", false), "fast:1 5");
        ports.push(port("ib", 100, &[]));
        assert_eq!(choice(&ports, unset, "10.0.0.1", false), "ib:1 0");
        assert_eq!(choice(&ports, unset, "10.0.0.1", true), "slow:1 3");
        let set = Settings { device: Some("FAST".into()), gid: Some(2), ..Settings::default() };
        assert_eq!(choice(&ports, &set, "10.0.0.1", false), "fast:1 2");
    }

    #[test]
    fn each_unusable_port_is_explained() {
        let ports = [Port { is_active: false, ..port("ib", 100, &[]) }, port("eth", 25, &["fe80::1"])];
        let reasons = choice(&ports, &Settings { gid: Some(3), ..Settings::default() }, "", false);
        assert!(reasons.contains("ib:1 is down, or its subnet") && reasons.contains("eth:1 has no GID 3"), "{reasons}");
    }
}
