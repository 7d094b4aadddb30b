//! A conformance suite and a simulated link for nearwire transports.
