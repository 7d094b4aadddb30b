//! Passing every operation on to another implementation.

/// Writes the body of an `impl Operations` for a type that wraps one.
///
/// The argument names a macro that is called as `with!(self, inner => call)`. It must bind `inner` to the wrapped
/// value, by a pattern so that the binding is as mutable as `self`, and evaluate `call`.
#[doc(hidden)]
#[macro_export]
macro_rules! forward_operations {
    ($with:ident) => {
        $crate::forward_operations! { $with:
            fn connect(to: &$crate::Address) -> $crate::Result<$crate::Peer>;
            fn send(to: $crate::Peer, tag: u64, bytes: &[u8]) -> $crate::Result<()>;
            fn send_with(to: $crate::Peer, tag: u64, len: usize, fill: impl FnOnce(&mut [u8])) -> $crate::Result<()>;
            fn send_owned(to: $crate::Peer, tag: u64, data: $crate::Payload, token: $crate::Token)
                -> $crate::Result<(), $crate::Rejected<$crate::Payload>>;
            fn has_room(to: $crate::Peer) -> bool;
            fn receive(offer: $crate::Offer, into: $crate::PayloadMut, token: $crate::Token)
                -> $crate::Result<(), $crate::Rejected<($crate::Offer, $crate::PayloadMut)>>;
            fn deliver(offer: $crate::Offer) -> $crate::Result<()>;
            fn decline(offer: $crate::Offer) -> ();
            fn alloc(len: usize) -> $crate::Result<$crate::Buffer>;
            fn pause(peer: $crate::Peer) -> ();
            fn resume(peer: $crate::Peer) -> ();
            fn cancel(peer: $crate::Peer, token: $crate::Token) -> ();
            fn flush(peer: $crate::Peer, token: $crate::Token) -> $crate::Result<()>;
            fn close(peer: $crate::Peer) -> ();
            fn dismiss(peer: $crate::Peer) -> ();
            fn abort(peer: $crate::Peer) -> ();
            fn register(memory: $crate::PayloadMut, rights: $crate::Rights)
                -> $crate::Result<$crate::Region, $crate::Rejected<$crate::PayloadMut>>;
            fn register_read_only(memory: $crate::Payload)
                -> $crate::Result<$crate::Region, $crate::Rejected<$crate::Payload>>;
            fn grant(region: &$crate::Region, peer: $crate::Peer) -> $crate::Result<$crate::RemoteKey>;
            fn revoke(region: $crate::Region, token: $crate::Token) -> $crate::Result<(), $crate::Rejected<$crate::Region>>;
            fn put<'a>(
                peer: $crate::Peer, from: $crate::Local<'a, $crate::Payload>, to: $crate::Remote, token: Option<$crate::Token>
            ) -> $crate::Result<(), $crate::Rejected<$crate::Local<'a, $crate::Payload>>>;
            fn put_and_notify<'a>(
                peer: $crate::Peer, from: $crate::Local<'a, $crate::Payload>, to: $crate::Remote, tag: u64,
                token: Option<$crate::Token>
            ) -> $crate::Result<(), $crate::Rejected<$crate::Local<'a, $crate::Payload>>>;
            fn get<'a>(
                peer: $crate::Peer, from: $crate::Remote, into: $crate::Local<'a, $crate::PayloadMut>,
                token: Option<$crate::Token>
            ) -> $crate::Result<(), $crate::Rejected<$crate::Local<'a, $crate::PayloadMut>>>;
            fn atomic(
                peer: $crate::Peer, key: $crate::RemoteKey, offset: usize, atomic: $crate::Atomic, token: Option<$crate::Token>
            ) -> $crate::Result<()>;
            fn set_class(class: $crate::Class) -> ();
        }

        fn peer(&self, peer: $crate::Peer) -> Option<$crate::PeerInfo> {
            $with!(self, inner => inner.peer(peer))
        }
    };
    ($with:ident: $(fn $name:ident$(<$lifetime:lifetime>)?($($argument:ident: $type:ty),*) -> $returns:ty;)*) => {$(
        #[inline(always)]
        fn $name$(<$lifetime>)?(&mut self, $($argument: $type),*) -> $returns {
            $with!(self, inner => inner.$name($($argument),*))
        }
    )*};
}
