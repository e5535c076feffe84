//! Real servers, the built binary and clients, all on loopback.
//!
//! ```text
//! let server = Server::start();
//! let proxy = Proxy::start(&server);
//! let client = proxy.connect("checkout").await;
//! // ... make a mistake ...
//! proxy.expect("api-error", "other").await.assert_facts(json!({"stream": "ORDERS"}));
//! let outcome = proxy.stop();
//! ```
//!
//! Every process is killed when its handle is dropped. Every wait ends in a panic that shows what
//! the process printed.

// Each test binary compiles this module anew and uses a part of it.
#![allow(dead_code, unused_imports)]

mod cluster;
mod collector;
mod device;
mod diagnosis;
mod lookup;
mod operator;
mod outcome;
mod process;
mod proxy;
mod raw;
mod recording;
mod server;
mod tools;
mod wait;

pub use cluster::Cluster;
pub use collector::Collector;
pub use device::Device;
pub use diagnosis::Diagnosis;
pub use operator::{Account, Operator, User};
pub use outcome::Outcome;
pub use process::Process;
pub use proxy::{Proxy, ProxyBuilder};
pub use raw::{Message, Raw, exchange};
pub use recording::{Expectation, Expected, fixture, name_of, recordings};
pub use rustix::process::Signal;
pub use server::{Server, ServerBuilder};
pub use tools::{
    Generation, analyze, binary, files_in, http, installed, isolated, natsleuth, project_file,
    project_text, tool,
};
pub use wait::{PATIENCE, eventually, soon, wait_until};

/// The JSON object `base`, with the fields of `overrides` set in it.
pub fn merged(mut base: serde_json::Value, overrides: serde_json::Value) -> serde_json::Value {
    for (key, value) in overrides.as_object().expect("a JSON object") {
        base[key] = value.clone();
    }
    base
}
