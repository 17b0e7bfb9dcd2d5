//! The `#[test]` attribute of the system tests. Rust's test harness cannot skip a test while it runs, so the choice is
//! made when the tests are compiled.

#[path = "../../system/rig/namespaces.rs"]
mod namespaces;

use std::process::Command;
use std::sync::LazyLock;

use proc_macro::{TokenStream, TokenTree};

static NAMESPACES_ARE_ALLOWED: LazyLock<bool> = LazyLock::new(|| {
    let mut command = Command::new("true");
    namespaces::enter_namespaces(&mut command);
    command.status().is_ok()
});

/// The standard `#[test]`, with `#[ignore]` added on a host that forbids user namespaces.
#[proc_macro_attribute]
pub fn test(_: TokenStream, function: TokenStream) -> TokenStream {
    let is_ignore = |token| matches!(token, TokenTree::Group(group) if group.to_string().starts_with("[ignore"));
    let mut attributes = String::from("#[::core::prelude::v1::test]");
    if !*NAMESPACES_ARE_ALLOWED && !function.clone().into_iter().any(is_ignore) {
        attributes += r#"#[ignore = "needs user namespaces, which this host forbids"]"#;
    }
    attributes.parse::<TokenStream>().expect("these are attributes").into_iter().chain(function).collect()
}
