//! The contract that every transport keeps.

nearwire_testkit::conformance!(nearwire_shm::open);
nearwire_testkit::unassisted!(nearwire_shm::open);
