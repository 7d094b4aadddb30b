//! The answer to "does this work here?".

/// Whether one mechanism of a transport works on this host.
#[derive(Clone, Debug)]
pub struct Probe {
    /// What was tried.
    pub mechanism: &'static str,
    /// What it is used for if it works. Otherwise, why it does not and what to do.
    pub outcome: Result<String, String>,
}
