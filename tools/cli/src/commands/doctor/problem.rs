//! What a check reports.

/// Something wrong, and what to do about it.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub(super) cause: String,
    pub(super) cure: String,
}

pub(super) fn problem(cause: impl Into<String>, cure: impl Into<String>) -> Problem {
    Problem { cause: cause.into(), cure: cure.into() }
}

impl Problem {
    /// Splits a library's error, which is written as `cause; cure`. `otherwise` is the cure if it has none.
    pub(super) fn of_error(text: &str, otherwise: &str) -> Self {
        text.split_once("; ").map_or_else(|| problem(text, otherwise), |(cause, cure)| problem(cause, cure))
    }
}

/// A fault, or what a passing check saw, or `None` if the check does not apply. A check may also add warnings.
pub(super) type Finding = Result<Option<String>, Problem>;

/// The first few distinct items, with commas.
pub(super) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut all: Vec<String> = Vec::new();
    for item in items.into_iter().map(|item| item.to_string()) {
        all.extend((!all.contains(&item)).then_some(item));
    }
    let more = all.split_off(all.len().min(4)).len();
    all.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// Cures that several checks give.
pub(super) const SAME_FEED_FILE: &str = "give both sides the same feed file, with --feed";
pub(super) const RESTART_OR_REPLAY: &str = "start the publisher again, or read what it sent with --from earliest";
