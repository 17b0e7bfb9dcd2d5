//! A user's password, and the token that each member has given for it. Neither is ever shown.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

const MAX_PASSWORD_BYTES: usize = 1024;

pub(crate) struct Login {
    pub(crate) user: String,
    file: PathBuf,
    /// As it was at the start, for a file that cannot be read twice.
    password: String,
    /// By member, since one that restarts forgets its tokens. Empty while etcd has authentication off.
    tokens: Mutex<Vec<Option<String>>>,
}

impl Login {
    pub(crate) fn new(user: &str, file: &Path, members: usize) -> Result<Self, String> {
        if user.is_empty() || user.contains(|it: char| it == ':' || it.is_control()) {
            return Err("an etcd user is a name alone, with no colon; its password goes in a file".into());
        }
        let (password, tokens) = (read_password(file)?, Mutex::new(vec![None; members]));
        Ok(Self { user: user.into(), file: file.into(), password, tokens })
    }

    /// The request for a token. The password may have been changed since the last.
    pub(crate) fn request(&self) -> Value {
        let current = self.file.is_file().then(|| read_password(&self.file).ok()).flatten();
        json!({ "name": self.user, "password": current.as_ref().unwrap_or(&self.password) })
    }

    pub(crate) fn tokens(&self) -> MutexGuard<'_, Vec<Option<String>>> {
        self.tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}

fn read_password(file: &Path) -> Result<String, String> {
    let text = String::from_utf8(crate::options::read(file)?).unwrap_or_default();
    let password = text.trim_end_matches(['\r', '\n']);
    if !(1..=MAX_PASSWORD_BYTES).contains(&password.len()) || password.contains('\n') {
        let file = file.display();
        return Err(format!("{file} must hold the password alone: one line of 1 to {MAX_PASSWORD_BYTES} bytes"));
    }
    Ok(password.into())
}

#[cfg(test)]
mod tests;
