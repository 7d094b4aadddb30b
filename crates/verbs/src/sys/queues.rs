//! The queues that many pairs share: one of completions, and one of receives.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::{io, ptr};

use ibverbs_sys as ffi;
use nearwire_core::sys::Foreign;
use slab::Slab;

use super::{Device, Domain, Owned, Slot, outcome, string};

/// Marks a receive's id. The opcode cannot tell, since a failed completion has none.
const RECEIVE: u64 = 1 << 63;
/// How many completions are polled, and how many receives are posted, at once.
const BATCH: usize = 16;

/// A completion channel.
#[derive(Debug)]
pub(crate) struct Channel {
    descriptor: Foreign,
    channel: Owned<ffi::ibv_comp_channel>,
    _device: Arc<Device>,
}

impl Channel {
    pub(crate) fn new(device: &Arc<Device>) -> io::Result<Self> {
        // SAFETY: the two calls are a pair, and the descriptor is forgotten before it is closed.
        unsafe {
            let channel = Owned::new(ffi::ibv_create_comp_channel(device.raw()), ffi::ibv_destroy_comp_channel)?;
            let descriptor = Foreign::new((*channel.raw()).fd).nonblocking()?;
            Ok(Self { descriptor, channel, _device: Arc::clone(device) })
        }
    }

    /// Acknowledges one notification, and returns whether there was one.
    pub(crate) fn take(&self) -> bool {
        let (mut queue, mut context) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: a queue is not destroyed while a notification of it is unacknowledged.
        unsafe {
            let taken = ffi::ibv_get_cq_event(self.channel.raw(), &mut queue, &mut context) == 0;
            if taken {
                ffi::ibv_ack_cq_events(queue, 1);
            }
            taken
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// What pairs keep alive.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) receives: Owned<ffi::ibv_srq>,
    pub(super) completions: Owned<ffi::ibv_cq>,
    pub(super) domain: Arc<Domain>,
    _channel: Arc<Channel>,
}

#[derive(Debug)]
pub(crate) struct Queues {
    pub(super) shared: Arc<Shared>,
    posted: Slab<Slot>,
    polled: Box<[ffi::ibv_wc; BATCH]>,
    unread: std::ops::Range<usize>,
}

/// The end of a work request, and of all before it on the same send queue.
#[derive(Debug)]
pub(crate) struct Completion {
    raw: ffi::ibv_wc,
    /// Present if it was a receive.
    pub(crate) slot: Option<Slot>,
}

impl Queues {
    pub(crate) fn new(domain: &Arc<Domain>, channel: &Arc<Channel>, sends: usize, receives: usize) -> io::Result<Self> {
        let attr = ffi::ibv_srq_attr { max_wr: receives as u32, max_sge: 1, srq_limit: 0 };
        let (mut wanted, context) =
            (ffi::ibv_srq_init_attr { srq_context: ptr::null_mut(), attr }, domain.device.raw());
        // SAFETY: each is made and destroyed by a pair of calls, and `Shared` keeps what they depend on.
        let (completions, receives) = unsafe {
            let raw = ffi::ibv_create_cq(context, (sends + receives) as i32, ptr::null_mut(), channel.channel.raw(), 0);
            let completions = Owned::new(raw, ffi::ibv_destroy_cq)?;
            (completions, Owned::new(ffi::ibv_create_srq(domain.domain.raw(), &mut wanted), ffi::ibv_destroy_srq)?)
        };
        let shared = Shared { receives, completions, domain: Arc::clone(domain), _channel: Arc::clone(channel) };
        Ok(Self { shared: Arc::new(shared), posted: Slab::new(), polled: Box::default(), unread: 0..0 })
    }

    /// Posts every slot as a receive.
    pub(crate) fn post(&mut self, slots: &mut Vec<Slot>) -> io::Result<()> {
        let post = self.shared.domain.device.operations().post_srq_recv.ok_or(io::ErrorKind::Unsupported)?;
        while !slots.is_empty() {
            let mut batch = [(ffi::ibv_recv_wr::default(), ffi::ibv_sge::default()); BATCH];
            let mut next = ptr::null_mut();
            for ((request, element), slot) in batch.iter_mut().zip(std::iter::from_fn(|| slots.pop())) {
                *element = slot.span(0..slot.len()).element();
                let wr_id = RECEIVE | self.posted.insert(slot) as u64;
                *request = ffi::ibv_recv_wr { wr_id, next, sg_list: element, num_sge: 1 };
                next = request;
            }
            // SAFETY: the chain outlives the call. Nothing reaches a slot in `posted` before its completion, and its
            // registration ends before its memory does.
            outcome(unsafe { post(self.shared.receives.raw(), next, &mut ptr::null_mut()) })?;
        }
        Ok(())
    }

    /// Fetches a batch of completions for [`next`](Self::next). Returns whether there may be more.
    #[inline]
    pub(crate) fn poll(&mut self) -> io::Result<bool> {
        let poll = self.shared.domain.device.operations().poll_cq.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the array has the length given.
        let count = unsafe { poll(self.shared.completions.raw(), BATCH as i32, self.polled.as_mut_ptr()) };
        self.unread = 0..usize::try_from(count).map_err(|_| io::Error::other("the completion queue is broken"))?;
        Ok(self.unread.len() == BATCH)
    }

    #[inline]
    pub(crate) fn next(&mut self) -> Option<Completion> {
        let raw = self.polled[self.unread.next()?];
        let slot = raw.wr_id().checked_sub(RECEIVE).and_then(|key| self.posted.try_remove(key as usize));
        Some(Completion { raw, slot })
    }

    /// Asks for one notification on the channel, with the next completion that is added.
    pub(crate) fn notify(&self) -> io::Result<()> {
        let notify = self.shared.domain.device.operations().req_notify_cq.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the queue is live.
        outcome(unsafe { notify(self.shared.completions.raw(), 0) })
    }
}

impl Completion {
    /// The number of its queue pair.
    #[inline]
    pub(crate) fn pair(&self) -> u32 {
        self.raw.qp_num
    }

    /// The id of a request that was not a receive.
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.raw.wr_id()
    }

    /// A receive's length and immediate data.
    #[inline]
    pub(crate) fn contents(&self) -> Option<(usize, u32)> {
        self.raw.imm_data().map(|immediate| (self.raw.len(), u32::from_be(immediate)))
    }

    #[inline]
    pub(crate) fn succeeded(&self) -> bool {
        self.raw.is_valid()
    }

    /// Why it failed, and what to do.
    #[cold]
    pub(crate) fn failure(&self) -> String {
        use ffi::ibv_wc_status as status;
        let (status, vendor) = self.raw.error().unwrap_or_default();
        let cure = match status {
            status::IBV_WC_RETRY_EXC_ERR => {
                ": the peer's device does not answer. Check the link, and that both ends chose ports and GIDs that \
                 reach each other (`nearwire info`, NEARWIRE_VERBS_DEVICE, NEARWIRE_VERBS_GID, UDP port 4791)"
            }
            status::IBV_WC_REM_OP_ERR | status::IBV_WC_REM_ACCESS_ERR | status::IBV_WC_REM_INV_REQ_ERR => {
                ": a remote key was refused because its region has been revoked, or the peer's process has ended"
            }
            _ => "",
        };
        // SAFETY: the library has a name for every number.
        format!("{} (vendor error {vendor:#x}){cure}", unsafe { string(ffi::ibv_wc_status_str(status)) })
    }
}
