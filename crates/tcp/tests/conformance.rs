//! The contract that every transport keeps, on the back end that `NEARWIRE_TCP_BACKEND` names or else the best.

nearwire_testkit::conformance!(nearwire_tcp::open);
nearwire_testkit::networking!(nearwire_tcp::open);
