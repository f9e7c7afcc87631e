//! Steering, caps, gentle stops and gates.

mod acp;
mod caps;
mod gates;
mod steer;
