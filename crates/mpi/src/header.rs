//! Writes `include/mpi.h` from the definitions, and checks that the file is current.
//!
//! After a change, run `UPDATE_EXPECT=1 cargo test -p nearwire-mpi`.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use crate::abi::{self, *};
use crate::export::{GivenStatus, Out, Status};
use crate::memory::{Array, Room, Source, Text};
use crate::{calls, datatype, failure};

const WIDTH: usize = 120;

/// A type that has a name in C.
pub(crate) trait Spelt {
    fn spelling() -> String;

    fn pointer() -> String {
        declare(&Self::spelling(), "*")
    }
}

macro_rules! spellings {
    ($($type:ty => $spelling:literal,)+ ; $($same:ident)+) => {
        $(impl Spelt for $type {
            fn spelling() -> String {
                $spelling.into()
            }
        })+
        $(impl Spelt for $same {
            fn spelling() -> String {
                stringify!($same).into()
            }
        })+
    };
}

spellings! {
    c_char => "char",
    c_int => "int",
    f64 => "double",
    isize => "MPI_Aint",
    u64 => "uint64_t",
    *mut *mut c_char => "char **",
    Source => "const void *",
    Text => "const char *",
    Array<c_int> => "const int *",
    Array<MPI_Status> => "MPI_Status *",
    Status => "MPI_Status *",
    GivenStatus => "const MPI_Status *",
    Option<MPI_User_function> => "MPI_User_function *",
    Option<MPI_Comm_errhandler_function> => "MPI_Comm_errhandler_function *",
    ; MPI_Comm MPI_Datatype MPI_Errhandler MPI_Group MPI_Info MPI_Op MPI_Request
}

impl Spelt for Room {
    fn spelling() -> String {
        "void *".into()
    }

    /// So that a pointer to any pointer can be passed with no cast.
    fn pointer() -> String {
        Self::spelling()
    }
}

impl<T: Spelt> Spelt for Option<Out<T>> {
    fn spelling() -> String {
        T::pointer()
    }
}

impl<T: Spelt> Spelt for Array<Cell<T>> {
    fn spelling() -> String {
        T::pointer()
    }
}

fn declare(spelling: &str, name: &str) -> String {
    format!("{spelling}{}{name}", if spelling.ends_with('*') { "" } else { " " })
}

pub(crate) fn define_number(name: &str, value: c_int) -> String {
    if value < 0 { format!("#define {name} ({value})\n") } else { format!("#define {name} {value}\n") }
}

pub(crate) fn define_handle<T: Spelt>(name: &str, bits: usize) -> String {
    format!("#define {name} (({}){bits:#x})\n", T::spelling())
}

pub(crate) struct Prototype {
    pub(crate) comment: &'static [&'static str],
    pub(crate) answer: String,
    pub(crate) name: &'static str,
    pub(crate) parameters: Vec<(String, &'static str)>,
}

impl Prototype {
    fn comment(&self) -> String {
        if self.comment.is_empty() { String::new() } else { format!("/*{} */\n", self.comment.join("\n  ")) }
    }

    fn declaration(&self, prefix: &str) -> String {
        let mut text = format!("{} {prefix}{}(", self.answer, self.name);
        for (nth, (spelling, name)) in self.parameters.iter().enumerate() {
            let parameter = declare(spelling, name.trim_start_matches('_'));
            let fits = text.lines().last().map_or(0, str::len) + parameter.len() + ", );".len() <= WIDTH;
            if nth > 0 {
                text += if fits { ", " } else { ",\n    " };
            }
            text += &parameter;
        }
        text + if self.parameters.is_empty() { "void);\n" } else { ");\n" }
    }
}

fn header() -> String {
    let handle = |name: &&str| format!("typedef struct {} *{name};\n", name.replace("MPI_", "MPI_ABI_"));
    let constants = [abi::definitions(), datatype::definitions(), failure::definitions()].concat();
    let (mut functions, mut profiled) = (String::new(), String::new());
    for (title, prototypes) in calls::chapters() {
        functions += &format!("/* == {title} == */\n");
        functions.extend(prototypes.iter().map(|prototype| prototype.comment() + &prototype.declaration("")));
        functions += "\n";
        profiled.extend(prototypes.iter().map(|prototype| prototype.declaration("P")));
    }
    include_str!("mpi.h.in")
        .replace("@HANDLES@\n", &String::from_iter(HANDLES.iter().map(handle)))
        .replace("@CONSTANTS@\n", &Vec::from_iter(constants.iter().map(|group| group.concat())).join("\n"))
        .replace("@FUNCTIONS@\n", &(functions + "/* == The same, for profiling tools == */\n" + &profiled))
}

#[test]
fn the_header_is_current() {
    expect_test::expect_file!["../include/mpi.h"].assert_eq(&header());
}

#[test]
fn the_manual_lists_every_function() {
    let manual = include_str!("../../../docs/c.md");
    for Prototype { name, .. } in calls::chapters().into_iter().flat_map(|(_, prototypes)| prototypes) {
        assert!(manual.contains(&format!("`{}", name.trim_start_matches("MPI_"))), "docs/c.md lacks {name}");
    }
}
