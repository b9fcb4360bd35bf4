//! The requested names that a plan cannot give.

use super::layout::{self, Body, Layout};
use crate::failure::usage;
use crate::plan::Plan;
use anyhow::Result;

/// A warning for each requested name that will read `n/a`; with `strict`, an error instead.
pub fn unavailable(plan: &Plan, layout: &Layout, strict: bool) -> Result<Vec<String>> {
    let requested = layout
        .sections
        .iter()
        .filter(|section| section.id == layout::REQUESTED)
        .flat_map(|section| &section.rows);
    let absent = requested.filter_map(|row| match &layout.definitions.get(&row.key)?.body {
        Body::Absent(reason) if reason.contains(&row.key) => Some(reason.clone()),
        Body::Absent(reason) => Some(format!("{}: {reason}", row.key)),
        _ => None,
    });
    // A pattern that only our own values match is no mistake.
    let shown =
        |item: &String| !item.starts_with("regex:") || layout.keys().contains(&item.as_str());
    let warnings: Vec<String> = plan
        .unavailable
        .iter()
        .filter(|(item, _)| shown(item))
        .map(|(_, reason)| reason.clone())
        .chain(absent)
        .collect();
    match warnings.is_empty() || !strict {
        true => Ok(warnings),
        false => {
            Err(usage(format!("{} (without --strict it would read n/a)", warnings.join("; "))))
        }
    }
}
