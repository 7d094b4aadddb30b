//! An open device: what it can do, the state of its ports, and its asynchronous events.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use ibverbs::GidEntry;
use ibverbs_sys as ffi;
use nearwire_core::sys::Foreign;

use super::{Owned, outcome, string};
use crate::port::{Gid, GidKind, Mtu, Port};

#[derive(Debug)]
pub(crate) struct Device {
    pub(crate) name: String,
    pub(crate) limits: ffi::ibv_device_attr,
    /// Whether it is InfiniBand or RoCE, as opposed to iWARP and others.
    pub(crate) is_infiniband_transport: bool,
    events: Foreign,
    _commands: Foreign,
    context: Owned<ffi::ibv_context>,
}

/// An asynchronous event that matters.
#[derive(Debug)]
pub(crate) enum Incident {
    /// The queue pair with this number has failed.
    Pair(u32, String),
    /// The queue pair with this number will take no more receives off its shared queue.
    LastReceive(u32),
    /// The port with this number has gone down.
    Port(u8),
    /// The device, or one of the queues that many pairs share, has failed.
    Fatal(String),
}

impl Device {
    pub(crate) fn open(name: &str) -> io::Result<Self> {
        // SAFETY: the list ends with a null, and is freed after its last use. An open context keeps its device.
        unsafe {
            let list = ffi::ibv_get_device_list(std::ptr::null_mut());
            if list.is_null() {
                return Err(io::Error::last_os_error());
            }
            let mut devices = (0..).map(|at| *list.add(at)).take_while(|device| !device.is_null());
            let device = devices.find(|&device| string(ffi::ibv_get_device_name(device)) == name);
            let context = device.map(|device| Owned::new(ffi::ibv_open_device(device), ffi::ibv_close_device));
            ffi::ibv_free_device_list(list);
            let context = context.ok_or(io::ErrorKind::NotFound)??;

            let (raw, mut limits) = (context.raw(), ffi::ibv_device_attr::default());
            outcome(ffi::ibv_query_device(raw, &mut limits))?;
            Ok(Self {
                name: name.to_owned(),
                limits,
                is_infiniband_transport: (*(*raw).device).transport_type == ffi::IBV_TRANSPORT_IB,
                events: Foreign::new((*raw).async_fd).nonblocking()?,
                _commands: Foreign::new((*raw).cmd_fd),
                context,
            })
        }
    }

    /// Whether it is soft-RoCE, whose work is done by kernel threads.
    pub(crate) fn is_software(&self) -> bool {
        self.limits.vendor_id == 0xff_ffff
    }

    /// Whether it does fetch-add and compare-swap.
    pub(crate) fn has_atomics(&self) -> bool {
        self.limits.atomic_cap != ffi::IBV_ATOMIC_NONE
    }

    /// Whether those are atomic with the processor's, and with other such devices'.
    pub(crate) fn has_global_atomics(&self) -> bool {
        self.limits.atomic_cap == ffi::IBV_ATOMIC_GLOB
    }

    pub(super) fn raw(&self) -> *mut ffi::ibv_context {
        self.context.raw()
    }

    /// The provider's data path, which the library's header reaches through inline functions.
    pub(super) fn operations(&self) -> &ffi::ibv_context_ops {
        // SAFETY: the table is filled in when the context is opened, and never changes.
        unsafe { &(*self.raw()).ops }
    }

    pub(crate) fn ports(&self) -> io::Result<Vec<Port>> {
        let query = |number| {
            let mut port = ffi::ibv_port_attr::default();
            // SAFETY: the call fills a prefix of the structure.
            outcome(unsafe { ffi::ibv_query_port(self.raw(), number, (&raw mut port).cast()) }).map(|()| port)
        };
        let attributes = (1..=self.limits.phys_port_cnt).map(query).collect::<io::Result<Vec<_>>>()?;
        let gids = self.gids(attributes.iter().map(|port| port.gid_tbl_len as usize).sum())?;
        let describe = |(number, port): (u8, &ffi::ibv_port_attr)| Port {
            device: self.name.clone(),
            number,
            is_active: port.state == ffi::ibv_port_state::IBV_PORT_ACTIVE,
            is_ethernet: u32::from(port.link_layer) == ffi::IBV_LINK_LAYER_ETHERNET,
            needs_global_routing: port.flags & 1 != 0,
            lid: port.lid,
            mtu: Mtu::from_code(port.active_mtu as u8).unwrap_or(Mtu::LEAST),
            longest_message: port.max_msg_sz,
            megabits: megabits(port.active_width, port.active_speed),
            gids: gids.iter().filter(|entry| entry.port_num == u32::from(number)).filter_map(gid).collect(),
        };
        Ok((1..).zip(&attributes).map(describe).collect())
    }

    fn gids(&self, most: usize) -> io::Result<Vec<GidEntry>> {
        let (mut table, size) = (vec![ffi::ibv_gid_entry::default(); most], size_of::<ffi::ibv_gid_entry>());
        // SAFETY: the table has the length and the entry size given.
        let count = unsafe { ffi::_ibv_query_gid_table(self.raw(), table.as_mut_ptr(), most, 0, size) };
        table.truncate(usize::try_from(count).map_err(|_| io::Error::from_raw_os_error(-count as i32))?);
        Ok(table.into_iter().map(GidEntry::from).collect())
    }

    /// A port's partition keys, in the order of their indices. Each is read from a file, and every port has a first.
    pub(crate) fn partition_keys(&self, port: u8) -> io::Result<impl Iterator<Item = u16>> {
        let query = move |index: u16| {
            let mut key = 0;
            // SAFETY: the pointer is to a live integer.
            let returned = unsafe { ffi::ibv_query_pkey(self.raw(), port, index.into(), &mut key) };
            (returned == 0).then(|| u16::from_be(key))
        };
        let first = query(0).ok_or_else(io::Error::last_os_error)?;
        Ok([first].into_iter().chain((1..self.limits.max_pkeys).map_while(query)))
    }

    /// The next event that matters, if one is waiting.
    pub(crate) fn incident(&self) -> Option<Incident> {
        let mut event = ffi::ibv_async_event::default();
        // SAFETY: the element is read as the event's type says, and is not destroyed before the acknowledgement.
        unsafe {
            while ffi::ibv_get_async_event(self.raw(), &mut event) == 0 {
                let what = || format!("{} reports: {}", self.name, string(ffi::ibv_event_type_str(event.event_type)));
                let incident = match event.event_type {
                    ffi::IBV_EVENT_QP_ACCESS_ERR => Some(Incident::Pair(
                        (*event.element.qp).qp_num,
                        format!("{}: a remote key was refused", what()),
                    )),
                    ffi::IBV_EVENT_QP_FATAL | ffi::IBV_EVENT_QP_REQ_ERR => {
                        Some(Incident::Pair((*event.element.qp).qp_num, what()))
                    }
                    ffi::IBV_EVENT_QP_LAST_WQE_REACHED => Some(Incident::LastReceive((*event.element.qp).qp_num)),
                    ffi::IBV_EVENT_PORT_ERR => Some(Incident::Port(event.element.port_num as u8)),
                    ffi::IBV_EVENT_DEVICE_FATAL | ffi::IBV_EVENT_CQ_ERR | ffi::IBV_EVENT_SRQ_ERR => {
                        Some(Incident::Fatal(what()))
                    }
                    _ => None,
                };
                ffi::ibv_ack_async_event(&mut event);
                if incident.is_some() {
                    return incident;
                }
            }
        }
        None
    }
}

/// It is signalled by each asynchronous event.
impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

/// An address handle has one byte for the index.
fn gid(entry: &GidEntry) -> Option<Gid> {
    let kind = match entry.gid_type {
        ffi::IBV_GID_TYPE_ROCE_V2 => GidKind::RoceV2,
        ffi::IBV_GID_TYPE_ROCE_V1 => GidKind::RoceV1,
        _ => GidKind::InfiniBand,
    };
    let bits = u128::from(entry.gid.subnet_prefix()) << 64 | u128::from(entry.gid.interface_id());
    Some(Gid { address: bits.into(), index: entry.gid_index.try_into().ok()?, kind })
}

/// Both are one-hot codes.
fn megabits(width: u8, speed: u8) -> u32 {
    let lanes = [1, 4, 8, 12, 2].get(width.trailing_zeros() as usize);
    let each = [2500, 5000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000].get(speed.trailing_zeros() as usize);
    lanes.unwrap_or(&1) * each.unwrap_or(&0)
}

/// Whether the kernel gives a forked child its own copy of pinned private pages, and so leaves the parent's in place.
pub(crate) fn is_fork_safe() -> bool {
    // SAFETY: takes no arguments.
    unsafe { ffi::ibv_is_fork_initialized() == ffi::IBV_FORK_UNNEEDED }
}
