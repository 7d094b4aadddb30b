//! What is counted.

/// The kind of work that a message is part of. See [`set_class`](crate::Operations::set_class).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// Everything that is not marked otherwise.
    #[default]
    PointToPoint,
    /// Part of an operation among many ranks.
    Collective,
}

impl Class {
    /// Every class.
    pub const ALL: [Self; 2] = [Self::PointToPoint, Self::Collective];

    /// The name under which it is printed.
    pub fn name(self) -> &'static str {
        match self {
            Self::PointToPoint => "point-to-point",
            Self::Collective => "collective",
        }
    }
}

/// How the bytes of a message reached its receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// With its header, written straight to the medium.
    Inline,
    /// Through a buffer in between.
    Copied,
    /// By one copy, from the sender's buffer to the receiver's.
    SingleCopy,
    /// With no copy by any CPU.
    ZeroCopy,
}

impl Path {
    /// Every path.
    pub const ALL: [Self; 4] = [Self::Inline, Self::Copied, Self::SingleCopy, Self::ZeroCopy];

    /// Its counters of messages and of bytes.
    #[inline]
    pub(super) fn counters(self) -> (Counter, Counter) {
        match self {
            Self::Inline => (Counter::InlineMessages, Counter::InlineBytes),
            Self::Copied => (Counter::CopiedMessages, Counter::CopiedBytes),
            Self::SingleCopy => (Counter::SingleCopyMessages, Counter::SingleCopyBytes),
            Self::ZeroCopy => (Counter::ZeroCopyMessages, Counter::ZeroCopyBytes),
        }
    }
}

macro_rules! counters {
    ($($(#[$doc:meta])+ $variant:ident $name:literal,)+) => {
        /// One thing that is counted. The counters from [`Headers`](Self::Headers) on are not kept by class.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Counter {
            $($(#[$doc])+ $variant,)+
        }

        impl Counter {
            /// Every counter.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name under which it is printed.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

counters! {
    /// Messages sent, by any path. A large one counts once its receiver has it.
    SentMessages "sent-messages",
    /// The bytes of those messages.
    SentBytes "sent-bytes",
    /// Messages sent with their header, written straight to the medium.
    InlineMessages "inline-messages",
    /// The bytes of those messages.
    InlineBytes "inline-bytes",
    /// Messages sent through a buffer in between: small ones that had to queue, and large ones in a pipeline.
    CopiedMessages "copied-messages",
    /// The bytes of those messages.
    CopiedBytes "copied-bytes",
    /// Messages sent by one copy, from the sender's buffer to the receiver's.
    SingleCopyMessages "single-copy-messages",
    /// The bytes of those messages.
    SingleCopyBytes "single-copy-bytes",
    /// Messages sent with no copy by any CPU.
    ZeroCopyMessages "zero-copy-messages",
    /// The bytes of those messages.
    ZeroCopyBytes "zero-copy-bytes",
    /// Large messages announced to their receivers.
    Offers "offers",
    /// Messages received.
    ReceivedMessages "received-messages",
    /// The bytes of those messages.
    ReceivedBytes "received-bytes",
    /// Puts completed.
    Puts "puts",
    /// Their bytes.
    PutBytes "put-bytes",
    /// Gets completed.
    Gets "gets",
    /// Their bytes.
    GetBytes "get-bytes",
    /// Atomics completed.
    Atomics "atomics",
    /// Puts, gets and atomics of this endpoint's that their target had to carry out. The rest needed no help from it.
    ServedOperations "served-operations",
    /// Their bytes.
    ServedBytes "served-bytes",
    /// Times that a sender ran out of room. If there are many, the receiver is slow or `Config::window` is small.
    WindowStalls "window-stalls",
    /// Units handed to the medium, each with one header: ring records, or packets.
    Headers "headers",
    /// Those that also took a data buffer of the medium's.
    DataBuffers "data-buffers",
    /// Chains of work requests handed to a NIC, each with one doorbell.
    Doorbells "doorbells",
    /// Work requests that asked the NIC for a completion.
    SignalledSends "signalled-sends",
    /// Ranges of memory registered with a NIC.
    Registrations "registrations",
    /// Completions that came from an io_uring. There are none on readiness polling.
    RingCompletions "ring-completions",
    /// Bytes of large messages that a socket was given by reference, and did not copy.
    SplicedBytes "spliced-bytes",
    /// Bytes of large messages that arrived in a socket's buffer of the link's, and were copied out of it.
    StagedBytes "staged-bytes",
    /// Datagrams that were sent again.
    Retransmissions "retransmissions",
    /// Times that loss or a mark from the network made a sender slow down.
    CongestionEvents "congestion-events",
    /// Times that the medium had no free header or buffer, and the data waited.
    LinkStalls "link-stalls",
    /// Times that the pool had no free block for this endpoint, and grew.
    PoolStalls "pool-stalls",
    /// Bytes that the kernel copied out of a peer's memory.
    CrossMemoryBytes "cross-memory-bytes",
    /// Bytes that this endpoint copied from or to a peer's memory through XPMEM.
    XpmemBytes "xpmem-bytes",
    /// Times that a faster route was denied or lacked a resource, and the bytes went by a slower one.
    Fallbacks "fallbacks",
    /// System calls made to move data, to wake a peer, to sleep, and to watch the control sockets.
    SystemCalls "system-calls",
    /// Times that `wait` went to sleep.
    Sleeps "sleeps",
}

impl Counter {
    /// Whether only some transports have it.
    pub(super) fn is_particular(self) -> bool {
        use Counter::*;
        matches!(self, SingleCopyMessages | SingleCopyBytes | ZeroCopyMessages | ZeroCopyBytes)
            || matches!(self, CrossMemoryBytes | XpmemBytes)
            || (DataBuffers..=CongestionEvents).contains(&self)
    }

    pub(super) fn is_kept_for(self, class: Class) -> bool {
        self < Self::Headers || class == Class::PointToPoint
    }
}
