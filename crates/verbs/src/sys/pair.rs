//! A reliable connection's queue pair, and the chains of requests that are posted to it.

use std::net::Ipv6Addr;
use std::sync::Arc;
use std::{io, ptr};

use ibverbs_sys::{
    self as ffi, ibv_access_flags as rights, ibv_qp_attr_mask as mask, ibv_qp_state as state, ibv_send_flags,
    ibv_wr_opcode,
};
use nearwire_core::Atomic;

use super::queues::Shared;
use super::{Owned, Queues, Span, outcome};
use crate::port::Mtu;

/// Inline sizes to ask for, in turn. The first fills four of a Mellanox device's 64-byte request blocks.
const INLINE: [u32; 4] = [220, 96, 32, 0];
/// The longest scatter/gather list, which takes no more room in a request than that.
const ELEMENTS: i32 = 12;

#[derive(Debug)]
pub(crate) struct QueuePair {
    pub(crate) number: u32,
    /// The longest send that the device takes with the request.
    pub(crate) inline: usize,
    /// The most spans that a read or a write may have.
    pub(crate) elements: usize,
    pair: Owned<ffi::ibv_qp>,
    shared: Arc<Shared>,
}

/// The other end, and the way there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub(crate) port: u8,
    pub(crate) pair: u32,
    pub(crate) lid: u16,
    /// The index of this side's GID, and the other side's GID, if packets need a global route header.
    pub(crate) global: Option<(u8, Ipv6Addr)>,
    pub(crate) service_level: u8,
    pub(crate) traffic_class: u8,
    pub(crate) mtu: Mtu,
    /// The first sequence numbers: this side's, and the other's.
    pub(crate) sequence: (u32, u32),
    /// How many reads may be outstanding each way.
    pub(crate) reads: u8,
    /// One attempt lasts 4.096 µs times two to this power.
    pub(crate) timeout: u8,
}

impl QueuePair {
    /// A pair with room for `depth` requests, on a port and in a partition.
    pub(crate) fn new(queues: &Queues, depth: usize, port: u8, partition: u16) -> io::Result<Self> {
        let (shared, device) = (&queues.shared, &queues.shared.domain.device);
        let elements = device.limits.max_sge.min(device.limits.max_sge_rd).clamp(1, ELEMENTS) as usize;
        let create = |max_inline_data| {
            let mut wanted = ffi::ibv_qp_init_attr {
                send_cq: shared.completions.raw(),
                recv_cq: shared.completions.raw(),
                srq: shared.receives.raw(),
                cap: ffi::ibv_qp_cap {
                    max_send_wr: depth as u32,
                    max_send_sge: elements as u32,
                    max_inline_data,
                    ..Default::default()
                },
                qp_type: ffi::ibv_qp_type::IBV_QPT_RC,
                ..Default::default()
            };
            // SAFETY: the two calls are a pair, and `shared` is kept. The number never changes.
            unsafe {
                let pair =
                    Owned::new(ffi::ibv_create_qp(shared.domain.domain.raw(), &mut wanted), ffi::ibv_destroy_qp)?;
                let (number, inline) = ((*pair.raw()).qp_num, wanted.cap.max_inline_data.min(INLINE[0]) as usize);
                Ok::<_, io::Error>(Self { number, inline, elements, pair, shared: Arc::clone(shared) })
            }
        };
        let pair = INLINE[1..].iter().fold(create(INLINE[0]), |made, &less| made.or_else(|_| create(less)))?;
        // What a peer may really do is up to each registration.
        let atomics = if device.has_atomics() { rights::IBV_ACCESS_REMOTE_ATOMIC.0 } else { 0 };
        let qp_access_flags = rights::IBV_ACCESS_REMOTE_READ.0 | rights::IBV_ACCESS_REMOTE_WRITE.0 | atomics;
        pair.enter(
            state::IBV_QPS_INIT,
            ffi::ibv_qp_attr { port_num: port, pkey_index: partition, qp_access_flags, ..Default::default() },
            mask::IBV_QP_PORT | mask::IBV_QP_PKEY_INDEX | mask::IBV_QP_ACCESS_FLAGS,
        )?;
        Ok(pair)
    }

    /// Makes the pair ready to receive and to send.
    pub(crate) fn connect(&self, to: Destination) -> io::Result<()> {
        let route = |(sgid_index, gid): (u8, Ipv6Addr)| ffi::ibv_global_route {
            dgid: ffi::ibv_gid { raw: gid.octets() },
            flow_label: 0,
            sgid_index,
            hop_limit: 64,
            traffic_class: to.traffic_class,
        };
        let attributes = ffi::ibv_qp_attr {
            ah_attr: ffi::ibv_ah_attr {
                grh: to.global.map(route).unwrap_or_default(),
                is_global: to.global.is_some().into(),
                dlid: to.lid,
                sl: to.service_level,
                port_num: to.port,
                ..Default::default()
            },
            path_mtu: to.mtu.code().into(),
            dest_qp_num: to.pair,
            sq_psn: to.sequence.0,
            rq_psn: to.sequence.1,
            max_rd_atomic: to.reads,
            max_dest_rd_atomic: to.reads,
            timeout: to.timeout,
            // Soft-RoCE takes 7 to mean for ever.
            retry_cnt: 6,
            // Credits keep receives posted. Should a device be slow to see them: 0.64 ms, and not for ever.
            min_rnr_timer: 12,
            rnr_retry: 6,
            ..Default::default()
        };
        let receiving = mask::IBV_QP_AV | mask::IBV_QP_PATH_MTU | mask::IBV_QP_DEST_QPN | mask::IBV_QP_RQ_PSN;
        let answering = mask::IBV_QP_MAX_DEST_RD_ATOMIC | mask::IBV_QP_MIN_RNR_TIMER;
        self.enter(state::IBV_QPS_RTR, attributes, receiving | answering)?;
        let retrying = mask::IBV_QP_TIMEOUT | mask::IBV_QP_RETRY_CNT | mask::IBV_QP_RNR_RETRY;
        self.enter(state::IBV_QPS_RTS, attributes, retrying | mask::IBV_QP_SQ_PSN | mask::IBV_QP_MAX_QP_RD_ATOMIC)
    }

    /// Stops the pair, and flushes its requests.
    pub(crate) fn stop(&self) -> io::Result<()> {
        self.enter(state::IBV_QPS_ERR, ffi::ibv_qp_attr::default(), mask(0))
    }

    fn enter(&self, qp_state: state::Type, attributes: ffi::ibv_qp_attr, which: mask) -> io::Result<()> {
        let (mut attributes, which) = (ffi::ibv_qp_attr { qp_state, ..attributes }, which | mask::IBV_QP_STATE);
        // SAFETY: the pair and the attributes are live.
        outcome(unsafe { ffi::ibv_modify_qp(self.pair.raw(), &mut attributes, which.0.cast_signed()) })
    }

    /// Posts the chain with one doorbell, and empties it.
    #[inline]
    pub(crate) fn post(&self, chain: &mut Chain) -> io::Result<()> {
        let post = self.shared.domain.device.operations().post_send.ok_or(io::ErrorKind::Unsupported)?;
        let (mut next, mut elements) = (ptr::null_mut(), chain.elements.as_mut_ptr_range().end);
        for request in chain.requests.iter_mut().rev() {
            elements = elements.wrapping_sub(request.num_sge as usize);
            (request.next, request.sg_list) = (next, elements);
            next = request;
        }
        // SAFETY: the chain outlives the call, and `Chain::push` has the promise about the memory that it names.
        let returned = unsafe { post(self.pair.raw(), next, &mut ptr::null_mut()) };
        chain.requests.clear();
        chain.elements.clear();
        outcome(returned)
    }
}

/// What a work request does with its bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Request {
    Send {
        immediate: u32,
        inline: bool,
    },
    /// Fills them from the peer's memory.
    Read {
        address: u64,
        key: u32,
    },
    /// Copies them there.
    Write {
        address: u64,
        key: u32,
        inline: bool,
    },
    /// Changes a word there, and fills them with what it held.
    Atomic {
        address: u64,
        key: u32,
        atomic: Atomic,
    },
}

/// Requests that wait to be posted together.
#[derive(Default)]
pub(crate) struct Chain {
    requests: Vec<ffi::ibv_send_wr>,
    /// Each request's in turn.
    elements: Vec<ffi::ibv_sge>,
}

// SAFETY: the pointers in it are set and used only within `post`.
unsafe impl Send for Chain {}

impl Chain {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// # Safety
    ///
    /// Bytes that go inline stay valid until the chain is posted. Nothing else uses the bytes of a read or an atomic until it
    /// has completed, or its pair has been dropped.
    #[inline]
    pub(crate) unsafe fn push(&mut self, id: u64, request: Request, bytes: &[Span]) {
        // An element of no length means 2 GiB to some devices.
        let before = self.elements.len();
        self.elements.extend(bytes.iter().filter(|span| span.len > 0).map(|span| span.element()));
        let mut raw =
            ffi::ibv_send_wr { wr_id: id, num_sge: (self.elements.len() - before) as i32, ..Default::default() };
        if let (Request::Send { inline: true, .. } | Request::Write { inline: true, .. }, 1..) = (request, raw.num_sge)
        {
            raw.send_flags = ibv_send_flags::IBV_SEND_INLINE.0;
        }
        match request {
            Request::Send { immediate, .. } => {
                (raw.opcode, raw.__bindgen_anon_1.imm_data) = (ibv_wr_opcode::IBV_WR_SEND_WITH_IMM, immediate.to_be());
            }
            Request::Read { address, key } => {
                (raw.opcode, raw.wr.rdma.remote_addr, raw.wr.rdma.rkey) =
                    (ibv_wr_opcode::IBV_WR_RDMA_READ, address, key);
            }
            Request::Write { address, key, .. } => {
                (raw.opcode, raw.wr.rdma.remote_addr, raw.wr.rdma.rkey) =
                    (ibv_wr_opcode::IBV_WR_RDMA_WRITE, address, key);
            }
            Request::Atomic { address, key, atomic } => {
                (raw.wr.atomic.remote_addr, raw.wr.atomic.rkey) = (address, key);
                (raw.opcode, raw.wr.atomic.compare_add, raw.wr.atomic.swap) = match atomic {
                    Atomic::FetchAdd(addend) => (ibv_wr_opcode::IBV_WR_ATOMIC_FETCH_AND_ADD, addend, 0),
                    Atomic::CompareSwap { expected, new } => (ibv_wr_opcode::IBV_WR_ATOMIC_CMP_AND_SWP, expected, new),
                };
            }
        }
        self.requests.push(raw);
    }

    /// Asks for a completion of the last request.
    #[inline]
    pub(crate) fn signal(&mut self) {
        self.requests.last_mut().into_iter().for_each(|last| last.send_flags |= ibv_send_flags::IBV_SEND_SIGNALED.0);
    }
}
