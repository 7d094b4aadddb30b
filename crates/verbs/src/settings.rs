//! What can be set, in code or in the environment.

use nearwire_core::provider::variable;
use nearwire_core::{Error, Result};

use crate::port::Mtu;

/// Which way connections and their data take. Whatever is left as `None` is chosen for each connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// `NEARWIRE_VERBS_DEVICE`: a name such as `mlx5_0`. The variable may add the port, as in `mlx5_0:1`.
    pub device: Option<String>,
    /// `NEARWIRE_VERBS_PORT`: from 1.
    pub port: Option<u8>,
    /// `NEARWIRE_VERBS_GID`: an index into the port's GID table.
    pub gid: Option<u8>,
    /// `NEARWIRE_VERBS_MTU`: 256, 512, 1024, 2048 or 4096. A port that allows less, on either side, lowers it.
    pub mtu: Option<usize>,
    /// `NEARWIRE_VERBS_PKEY`: the partition key, such as `0x8001`. By default, the port's first.
    pub partition_key: Option<u16>,
    /// `NEARWIRE_VERBS_SL`: from 0 to 15. By default, 0.
    pub service_level: Option<u8>,
    /// `NEARWIRE_VERBS_TC`: on RoCEv2, four times the DSCP plus the ECN bits. By default, 0.
    pub traffic_class: Option<u8>,
    /// `NEARWIRE_VERBS_RDMACM`: whether librdmacm must, or must not, find the way to a peer's IP address. By default it
    /// is tried first, if the `rdmacm` feature is on.
    pub rdmacm: Option<bool>,
    /// `NEARWIRE_VERBS_PACK_BELOW`: a put or a get of more than 32 remote chunks, whose mean length is below this, goes
    /// packed, for which its target must make progress. By default, 512. With 0, every chunk gets a request of its own.
    pub pack_below: Option<usize>,
}

impl Settings {
    /// The settings in the variables `NEARWIRE_VERBS_*`. One that is empty or `auto` counts as absent.
    pub fn from_environment() -> Result<Self> {
        Self::from_variables(variable)
    }

    fn from_variables(get: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let text = |name: &str| get(&format!("NEARWIRE_VERBS_{name}"));
        let (device, port) = match text("DEVICE").as_ref().map(|device| (device, device.split_once(':'))) {
            Some((_, Some((device, port)))) => (Some(device.to_owned()), number("DEVICE", Some(port.to_owned()))?),
            device => (device.map(|(device, _)| device.clone()), None),
        };
        let switch = |value: String| match value.to_ascii_lowercase().as_str() {
            "1" | "on" | "yes" | "true" => Ok(true),
            "0" | "off" | "no" | "false" => Ok(false),
            _ => Err(Error::invalid(format_args!("NEARWIRE_VERBS_RDMACM is {value:?}: set it to on, off or auto"))),
        };
        Ok(Self {
            device,
            port: number("PORT", text("PORT"))?.or(port),
            gid: number("GID", text("GID"))?,
            mtu: number("MTU", text("MTU"))?,
            partition_key: number("PKEY", text("PKEY"))?,
            service_level: number("SL", text("SL"))?,
            traffic_class: number("TC", text("TC"))?,
            pack_below: number("PACK_BELOW", text("PACK_BELOW"))?,
            rdmacm: text("RDMACM").map(switch).transpose()?,
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let problem = match *self {
            Self { mtu: Some(mtu), .. } if Mtu::from_bytes(mtu).is_none() => {
                format!("the MTU (NEARWIRE_VERBS_MTU) is {mtu}; it must be 256, 512, 1024, 2048 or 4096")
            }
            Self { service_level: Some(level @ 16..), .. } => {
                format!("the service level (NEARWIRE_VERBS_SL) is {level}; it must be from 0 to 15")
            }
            Self { rdmacm: Some(true), .. } if !cfg!(feature = "rdmacm") => {
                "NEARWIRE_VERBS_RDMACM is on, but this build lacks the cargo feature `rdmacm`".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }
}

/// Reads `17`, `0x8001` or `4k`.
fn number<T: TryFrom<u64>>(name: &str, text: Option<String>) -> Result<Option<T>> {
    let Some(text) = text else { return Ok(None) };
    let lower = text.to_ascii_lowercase();
    let value = match (lower.strip_prefix("0x"), lower.trim_end_matches(['i', 'b']).strip_suffix('k')) {
        (Some(digits), _) => u64::from_str_radix(digits, 16),
        (_, Some(kibi)) => kibi.trim().parse().map(|kibi: u32| u64::from(kibi) << 10),
        _ => lower.parse(),
    };
    let most = u64::MAX >> (64 - 8 * size_of::<T>().min(2));
    let refuse = || {
        Error::invalid(format_args!(
            "NEARWIRE_VERBS_{name}: {text:?} is not a number from 0 to {most}, such as 3 or 0x1f"
        ))
    };
    value.ok().and_then(|value| T::try_from(value).ok()).map(Some).ok_or_else(refuse)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings> {
        let find = |name: &str| variables.iter().find(|(end, _)| name.ends_with(end)).map(|it| it.1.to_owned());
        Settings::from_variables(find).and_then(|settings| settings.validate().map(|()| settings))
    }

    #[test]
    fn reads_what_people_type() {
        let typed = [("DEVICE", "mlx5_1:2"), ("MTU", "2K"), ("PKEY", "0X80aB"), ("RDMACM", "OFF")];
        let Settings { device, port, mtu, partition_key, gid, rdmacm, .. } = read(&typed).unwrap();
        assert_eq!((device.as_deref(), port, mtu), (Some("mlx5_1"), Some(2), Some(2048)));
        assert_eq!((partition_key, gid, rdmacm), (Some(0x80ab), None, Some(false)));
        assert_eq!(read(&[]).unwrap(), Settings::default());
    }

    #[test]
    fn names_what_is_wrong() {
        for (name, value) in [("MTU", "1500"), ("SL", "16"), ("TC", "256"), ("GID", "-1"), ("DEVICE", "a:b")] {
            let error = read(&[(name, value)]).unwrap_err().to_string();
            assert!(error.contains(&format!("NEARWIRE_VERBS_{name}")), "{error}");
        }
    }
}
