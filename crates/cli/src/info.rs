//! `nearwire info`.

use std::io::Write;

use anyhow::Result;
use nearwire::{Key, Probe};

pub(crate) fn run(out: &mut dyn Write) -> Result<()> {
    writeln!(out, "nearwire {}", env!("CARGO_PKG_VERSION"))?;
    let source = match std::env::var_os(Key::VARIABLE) {
        Some(_) => Ok(Key::VARIABLE.to_owned()),
        None => Key::default_file().map(|path| path.display().to_string()),
    };
    let key = Key::from_environment().and(source);
    match &key {
        Ok(source) => writeln!(out, "key: from {source}")?,
        Err(error) => writeln!(out, "key: NONE: {error}")?,
    }
    for transport in nearwire::transports() {
        let probes = nearwire::probe(transport)?;
        writeln!(out, "\n{transport}: {}", if probes[0].outcome.is_ok() { "works" } else { "does not work here" })?;
        for Probe { mechanism, outcome } in probes {
            let (verdict, detail) = outcome.map_or_else(|why| ("NO", why), |purpose| ("yes", purpose));
            writeln!(out, "  {mechanism:<20} {verdict:<4} {detail}")?;
        }
    }
    anyhow::ensure!(key.is_ok(), "with no key, programs cannot open an endpoint");
    Ok(())
}
