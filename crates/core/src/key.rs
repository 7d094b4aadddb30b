//! The secret that admits a peer, and where it comes from.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::{env, fmt};

use crate::{Error, Result};

/// A secret that both ends of a connection prove they hold. It is never sent, and `Debug` does not show it.
///
/// Any text is a key. White space around it, and a byte order mark, do not count.
#[derive(Clone)]
pub struct Key(Arc<str>);

/// Evidence that its maker holds a [`Key`]. Proofs compare in constant time.
#[derive(Debug, PartialEq, Eq)]
pub struct Proof(blake3::Hash);

impl From<[u8; 32]> for Proof {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes.into())
    }
}

impl From<Proof> for [u8; 32] {
    fn from(proof: Proof) -> Self {
        proof.0.into()
    }
}

/// Bytes from the kernel's random number generator.
pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|e| Error::system("get random bytes", io::Error::other(e.to_string())))?;
    Ok(bytes)
}

impl Key {
    /// The environment variable that holds the key.
    pub const VARIABLE: &str = "NEARWIRE_KEY";
    /// A key is a line of text. A longer file is some other file.
    const MAX_LEN: usize = 4096;

    /// A fresh key of 256 random bits.
    pub fn random() -> Result<Self> {
        Ok(Self(blake3::Hash::from_bytes(random()?).to_hex().as_str().into()))
    }

    /// The key in `NEARWIRE_KEY`, or else the one in the [default file](Self::default_file).
    pub fn from_environment() -> Result<Self> {
        let blame = |why: &dyn fmt::Display| Error::invalid(format_args!("{}: {why}", Self::VARIABLE));
        match env::var(Self::VARIABLE) {
            Ok(text) => text.parse().map_err(|e| blame(&e)),
            Err(env::VarError::NotUnicode(_)) => Err(blame(&"the key is not UTF-8 text")),
            Err(env::VarError::NotPresent) => Self::from_file(&Self::default_file()?),
        }
    }

    /// `nearwire/key` in `$XDG_CONFIG_HOME`, or else in `~/.config`.
    pub fn default_file() -> Result<PathBuf> {
        let chosen = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = chosen.or_else(|| Some(env::home_dir()?.join(".config")));
        let homeless = || Error::invalid("there is no home folder to keep a key in: set NEARWIRE_KEY");
        Ok(folder.ok_or_else(homeless)?.join("nearwire/key"))
    }

    /// Reads a key from a file that only its user can read. If there is no such file, makes one at random.
    pub fn from_file(path: &Path) -> Result<Self> {
        let shown = path.display();
        let failed = |e| Error::system(format_args!("use the key file {shown} (NEARWIRE_KEY can replace it)"), e);
        if !path.try_exists().map_err(failed)? {
            create(path, &Self::random()?, u64::from_ne_bytes(random()?)).map_err(failed)?;
        }
        let file = File::open(path).map_err(failed)?;
        if file.metadata().map_err(failed)?.mode() & 0o077 != 0 {
            return Err(Error::invalid(format_args!("other users can reach the key file: run `chmod 600 {shown}`")));
        }
        let text = io::read_to_string(file.take(Self::MAX_LEN as u64 + 1)).map_err(failed)?;
        text.parse().map_err(|e| Error::invalid(format_args!("{shown}: {e}")))
    }

    /// The key as text, to hand to a child process through its environment.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Proves knowledge of the key to someone who chose part of `transcript`.
    #[doc(hidden)]
    pub fn prove(&self, transcript: &[&[u8]]) -> Proof {
        let mut hasher = blake3::Hasher::new_keyed(&blake3::derive_key("nearwire handshake key", self.0.as_bytes()));
        for part in transcript {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        Proof(hasher.finalize())
    }
}

/// Makes the file appear whole, and lets the first of several racing processes win.
fn create(path: &Path, key: &Key, unique: u64) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let draft = path.with_extension(format!("{unique:x}"));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let linked = writeln!(file, "{}", key.0).and_then(|()| file.sync_all()).and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft)?;
    linked.or_else(|e| if e.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(e) })
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > Self::MAX_LEN {
            return Err(Error::invalid(format_args!("the key is longer than {} bytes", Self::MAX_LEN)));
        }
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(Error::invalid("the key is empty")),
            secret => Ok(Self(secret.into())),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
