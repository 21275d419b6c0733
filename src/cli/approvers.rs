//! The commands under `taskgate approvals` that help with the approvers file. They need no running guard.

use std::path::Path;

use serde_json::json;
use taskgate_core::Digest;

use super::CheckFailed;
use crate::server::approvers::{ApproversFile, check_name};
use crate::server::guard::new_secret;

/// Standard output has only the token, so a script can store it without showing it.
pub(super) fn new_token(name: &str, roles: &[String]) -> anyhow::Result<()> {
    let name = check_name(name).map_err(anyhow::Error::msg)?;
    // The prefix lets a scanner for secrets recognize the token.
    let token = format!("tga_{}", new_secret().map_err(anyhow::Error::msg)?);
    outln!("{token}")?;
    errln!("\nGive that token to the approver. It is stored nowhere. Add this to the approvers file:\n")?;
    errln!("approvers:")?;
    errln!("  {}:", json!(name))?;
    errln!("    token_sha256: \"{}\"", Digest::of(token))?;
    Ok(errln!("    roles: {}", json!(roles))?)
}

pub(super) fn check(path: &Path) -> anyhow::Result<()> {
    match ApproversFile::load(path).map(|file| file.describe()) {
        Ok(lines) if lines.is_empty() => Ok(outln!("Nobody can sign in as an approver.")?),
        Ok(lines) => Ok(lines.iter().try_for_each(|line| outln!("{line}"))?),
        // The line itself is not shown, since the mistake may be a secret that was written there.
        Err(problems) => {
            errln!("{problems}")?;
            Err(CheckFailed.into())
        }
    }
}
