//! The contract that every transport keeps. It needs a device: run it through `ci/soft-roce`.

nearwire_testkit::conformance!(nearwire_verbs::open);
nearwire_testkit::networking!(nearwire_verbs::open);
nearwire_testkit::unassisted!(nearwire_verbs::open);
