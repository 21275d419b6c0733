//! Tells MCP methods, such as `resources/read`, from the names of tools.

/// An action whose name has a slash is an MCP method, and its arguments are the method's params. The one
/// exception is a tool that the policy names exactly: see `GlobMap::may_be_tool`.
pub fn is_method(action: &str) -> bool {
    action.contains('/')
}

/// Whether the method belongs to MCP itself, so that no server's tool may take its place.
pub(super) fn is_standard(method: &str) -> bool {
    const FAMILIES: &str =
        "resources prompts completion logging subscriptions sampling elicitation roots skills";
    let family = method.split('/').next().unwrap_or_default();
    !is_grantable(method) || FAMILIES.split(' ').any(|own| own.eq_ignore_ascii_case(family))
}

/// Whether a policy can grant the method. `tools/*` would bypass the checks on tools, and a server's
/// `tasks/*` cannot tell one of the guard's tasks from another.
pub fn is_grantable(method: &str) -> bool {
    let family = method.split('/').next().unwrap_or_default();
    is_method(method)
        && !["tools", "tasks", "server", "notifications"].iter().any(|own| own.eq_ignore_ascii_case(family))
}
