//! A new option works in Python at once, but a type checker refuses it until it is in the role's `TypedDict`.

use std::collections::BTreeSet;

use tickcast_options::{Language, Role};

const TYPES: &str = include_str!("../../python/tickcast/_options.py");

fn keys(class: &str) -> impl Iterator<Item = String> {
    let body = TYPES.split("\nclass ").find(|body| body.starts_with(class)).unwrap();
    body.lines().filter_map(|line| Some(line.strip_prefix("    ")?.split_once(": ")?.0.to_owned()))
}

#[test]
fn the_typed_keywords_are_exactly_the_options() {
    for (role, class) in [(Role::Subscriber, "Subscribe"), (Role::Publisher, "Publish"), (Role::Replay, "Replay")] {
        let options = role.specs().map(|spec| spec.name(Language::Python).into_owned());
        // Patterns are positional.
        let options: BTreeSet<_> = options.filter(|name| name != "pattern").collect();
        assert_eq!(keys(class).chain(keys("Feed")).collect::<BTreeSet<_>>(), options, "{class}Options");
    }
}
