//! This host's IP addresses.

#![expect(unsafe_code, reason = "walks the C library's list")]

use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::{io, ptr};

use nearwire_core::sys::check;

/// The addresses of the interfaces that are up, or of the one named. IPv4 comes first, and link-local IPv6 is left out.
pub(super) fn addresses(only: Option<&str>) -> io::Result<Vec<IpAddr>> {
    let (mut first, mut found) = (ptr::null_mut(), Vec::new());
    // SAFETY: the list is read only between the calls that make and free it, and each address as its family says.
    unsafe {
        check(libc::getifaddrs(&mut first))?;
        for entry in std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let named = only.is_none_or(|name| CStr::from_ptr(entry.ifa_name).to_bytes() == name.as_bytes());
            let usable = named && entry.ifa_flags & libc::IFF_UP.cast_unsigned() != 0;
            match entry.ifa_addr.as_ref().filter(|_| usable).map(|address| i32::from(address.sa_family)) {
                Some(libc::AF_INET) => {
                    let address = entry.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr;
                    found.push(Ipv4Addr::from(address.to_ne_bytes()).into());
                }
                Some(libc::AF_INET6) => {
                    let address =
                        Ipv6Addr::from(entry.ifa_addr.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr);
                    found.extend((!address.is_unicast_link_local()).then_some(IpAddr::from(address)));
                }
                _ => {}
            }
        }
        libc::freeifaddrs(first);
    }
    found.sort_by_key(IpAddr::is_ipv6);
    Ok(found)
}
