//! `NEARWIRE_STATS`: the totals of all the process's endpoints, printed when it exits.

use std::sync::{Arc, Mutex, OnceLock};
use std::{env, io, process};

use super::table::Table;
use super::{Rows, add_rows, print};
use crate::sys::{self, PerProcess};

#[derive(Default)]
struct Totals {
    live: Vec<Arc<Table>>,
    ended: Rows,
}

static TOTALS: PerProcess<Mutex<Totals>> = PerProcess::new();

/// Includes `table` in the report, if one was asked for.
pub(super) fn track(table: &Arc<Table>) {
    static WANTED: OnceLock<bool> = OnceLock::new();
    let wanted = WANTED.get_or_init(|| {
        let setting = env::var("NEARWIRE_STATS").unwrap_or_default().trim().to_ascii_lowercase();
        let wanted = !["", "0", "no", "off", "false"].contains(&setting.as_str());
        if wanted {
            sys::at_exit(report);
        }
        wanted
    });
    if *wanted {
        let Totals { live, ended } = &mut *sys::lock(TOTALS.get());
        for table in live.extract_if(.., |table| Arc::strong_count(table) == 1) {
            add_rows(ended, &table, Table::total);
        }
        live.push(Arc::clone(table));
    }
}

extern "C" fn report() {
    let Totals { live, ended } = &mut *sys::lock(TOTALS.get());
    for table in live.drain(..) {
        add_rows(ended, &table, Table::total);
    }
    // With standard error closed, there is nowhere left to complain.
    let _ = print(ended, &format!("nearwire[{}] ", process::id()), &mut io::stderr());
}
