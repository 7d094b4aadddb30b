//! The six sections, and their letters.

use std::fmt;

use nearwire_core::{Error, Result};

use crate::trial::{Kind, Operation};

/// One kind of layout, put or got. It prints as its letter and its meaning, such as `A: vector put`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Section {
    letter: char,
    pub(super) kind: Kind,
    pub(super) operation: Operation,
}

impl Section {
    /// A to F: vector, indexed and strided, each put and then get.
    pub const ALL: [Self; 6] = [
        Self { letter: 'A', kind: Kind::Vector, operation: Operation::Put },
        Self { letter: 'B', kind: Kind::Vector, operation: Operation::Get },
        Self { letter: 'C', kind: Kind::Indexed, operation: Operation::Put },
        Self { letter: 'D', kind: Kind::Indexed, operation: Operation::Get },
        Self { letter: 'E', kind: Kind::Strided, operation: Operation::Put },
        Self { letter: 'F', kind: Kind::Strided, operation: Operation::Get },
    ];

    /// The sections that letters such as `ACE` or `a,f` name, each once and in the order of the alphabet.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let letters = text.to_ascii_uppercase().replace([',', ' '], "");
        if letters.is_empty() || !letters.chars().all(|letter| Self::ALL.iter().any(|it| it.letter == letter)) {
            return Err(Error::invalid(format_args!("{text:?} is not a list of sections: use the letters A to F")));
        }
        Ok(Self::ALL.into_iter().filter(|section| letters.contains(section.letter)).collect())
    }

    /// Whether it puts, rather than gets.
    pub fn is_put(self) -> bool {
        self.operation == Operation::Put
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.letter, format!("{:?} {:?}", self.kind, self.operation).to_lowercase())
    }
}
