//! The macro that turns a table of options into a struct, its specs and its parser, so that those cannot disagree.

/// The type of an option's field. One that was not given keeps its `Default`, and the library's own default applies.
pub(crate) trait Field: Default {
    type Item;
    const IS_LIST: bool = false;

    fn store(&mut self, item: Self::Item);
}

impl<T> Field for Option<T> {
    type Item = T;

    fn store(&mut self, item: T) {
        *self = Some(item);
    }
}

impl<T> Field for Vec<T> {
    type Item = T;
    const IS_LIST: bool = true;

    fn store(&mut self, item: T) {
        self.push(item);
    }
}

impl Field for bool {
    type Item = bool;

    fn store(&mut self, item: bool) {
        *self = item;
    }
}

pub(crate) fn from_str<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|why: T::Err| why.to_string())
}

/// Each entry is its help as a doc comment, and `field: Type = spec, parser;`. With no parser it uses `FromStr`.
macro_rules! options {
    (@parse $value:ident) => { $crate::table::from_str($value) };
    (@parse $value:ident $parser:expr) => { $parser($value) };
    (
        $(#[doc = $doc:literal])+ $set:ident under $heading:expr;
        $($(#[doc = $help:literal])+ $field:ident: $type:ty = $spec:expr $(, $parser:expr)?;)+
    ) => {
        $(#[doc = $doc])+
        #[derive(Clone, Debug, Default)]
        pub struct $set {
            $($(#[doc = $help])+ pub $field: $type,)+
            language: $crate::spec::Language,
        }

        impl $set {
            /// For an error message: a field's option as this user writes it.
            #[allow(dead_code, reason = "not every set has options that conflict")]
            fn name(&self, field: &str) -> std::borrow::Cow<'static, str> {
                let spec = <Self as $crate::spec::OptionSet>::specs().iter().find(|spec| spec.field == field);
                spec.expect("it is one of this set's fields").name(self.language)
            }
        }

        impl $crate::spec::OptionSet for $set {
            fn specs() -> &'static [Spec] {
                static SPECS: std::sync::LazyLock<Vec<Spec>> = std::sync::LazyLock::new(|| vec![$(Spec {
                    field: stringify!($field),
                    help: concat!($($help),+).trim_start(),
                    is_list: <$type as $crate::table::Field>::IS_LIST,
                    ..$spec
                }),+]);
                &SPECS
            }

            #[allow(clippy::redundant_closure_call)]
            fn set(&mut self, field: &str, value: &$crate::spec::Value<'_>) -> Result<(), String> {
                use $crate::table::Field;
                self.language = value.language;
                match field {
                    $(stringify!($field) => {
                        let item: <$type as Field>::Item = options!(@parse value $($parser)?)?;
                        self.$field.store(item);
                    })+
                    _ => return Err(format!("there is no option {field}")),
                }
                Ok(())
            }
        }

        #[cfg(feature = "command")]
        impl clap::Args for $set {
            fn augment_args(command: clap::Command) -> clap::Command {
                $crate::command::add_flags::<Self>(command, $heading)
            }

            fn augment_args_for_update(command: clap::Command) -> clap::Command {
                Self::augment_args(command)
            }
        }

        #[cfg(feature = "command")]
        impl clap::FromArgMatches for $set {
            fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
                $crate::command::read_flags(matches)
            }

            fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
                Self::from_arg_matches(matches).map(|set| *self = set)
            }
        }
    };
}
pub(crate) use options;
