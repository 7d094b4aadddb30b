//! The contract that every transport keeps.

nearwire_testkit::conformance!(nearwire_udp::open);
nearwire_testkit::networking!(nearwire_udp::open);
