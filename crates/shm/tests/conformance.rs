//! The contract that every transport keeps.

nearwire_testkit::conformance!(nearwire_shm::open);
