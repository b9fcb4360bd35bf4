//! Applies the flags that ask a saved report for some of what it has.

use super::flags::{OutputFlags, RequestFlags, SelectionFlags};
use crate::catalog::Catalog;
use crate::catalog::layout::Body;
use crate::failure::{self, usage};
use crate::plan::DURATION;
use crate::selection::Selection;
use crate::store::Report;
use crate::text::warn;
use crate::trace::Trace;
use anyhow::Result;

pub struct Question<'a> {
    pub request: &'a RequestFlags,
    pub selection: &'a SelectionFlags,
    /// In nanoseconds from the first event.
    pub times: Option<std::ops::Range<i64>>,
    pub output: &'a OutputFlags,
}

pub fn narrow(report: &mut Report, question: &Question) -> Result<()> {
    let &Question { request, selection: flags, output, .. } = question;
    if let Some(axis) = output.options().group_by.filter(|_| !report.has_sites().unwrap_or(true)) {
        return Err(usage(format!(
            "this report does not say which {} launched its work: `gpucount overview` records that",
            axis.name()
        )));
    }
    if let Some(times) = question.times.clone() {
        report.keep_times(times)?;
    }
    let mut selection =
        Selection { wait_for_start: false, ignore_start_stop: false, ..flags.resolve()? };
    if let Some(count) = flags.top {
        (selection.only, selection.count) = (costliest(report, count.into())?, flags.launch_count);
    }
    let is_filtered = selection != Selection::default();
    if is_filtered {
        crate::trace::filter::narrow(report, &selection)?;
    }
    if (is_filtered || question.times.is_some()) && report.launch_count()? == 0 {
        return Err(failure::NothingSelected.into());
    }
    if request.names_any() {
        choose_rows(report, request)?;
    } else {
        complete_raw_page(report, output);
    }
    Ok(())
}

/// The raw page has every metric that was collected.
pub fn complete_raw_page(report: &mut Report, output: &OutputFlags) {
    if output.page() == crate::output::Page::Raw {
        report.layout.show_the_rest(report.plan.metrics.iter().map(|metric| &metric.name));
    }
}

/// The mangled names of the kernels with the most time.
fn costliest(report: &Report, count: usize) -> Result<Vec<String>> {
    let timed = report.timing(crate::store::timing::KERNELS)?.into_iter().map(|it| it.name);
    let counted =
        Trace::new(report)?.groups()?.into_iter().map(|it| it.first.kernel.mangled.clone());
    Ok(if timed.len() > 0 { timed.take(count).collect() } else { counted.take(count).collect() })
}

/// Shows other sections or metrics, as far as the report has their counters.
fn choose_rows(report: &mut Report, flags: &RequestFlags) -> Result<()> {
    if report.info.mode.is_none() {
        return Err(usage(
            "a timing run has no counters to choose from: leave out --section, --set and --metrics",
        ));
    }
    let (catalog, old) = (Catalog::load(&flags.section_folder)?, report.layout.clone());
    // A section of the user's own is shown as it was saved, without its file.
    let (saved, section): (Vec<String>, _) = flags
        .section
        .iter()
        .cloned()
        .partition(|id| old.sections.iter().any(|it| it.id.eq_ignore_ascii_case(id)));
    let rest = RequestFlags { section, ..flags.clone() };
    let mut layout = Default::default();
    if rest.names_any() {
        let (request, mut plan) = (rest.resolve(&catalog, false)?, report.plan.clone());
        plan.metrics.extend(report.info.sampled.metrics().map(|(metric, _)| metric.clone()));
        for item in &request.metrics {
            let pattern = item
                .starts_with("regex:")
                .then(|| crate::names::Pattern::new(item))
                .transpose()
                .map_err(usage)?;
            let is_meant = |name: &&String| {
                pattern
                    .as_ref()
                    .map_or_else(|| name.split('.').next() == Some(item), |it| it.matches(name))
            };
            let names: Vec<String> =
                plan.metrics.iter().map(|metric| &metric.name).filter(is_meant).cloned().collect();
            if !names.is_empty() {
                plan.expansions.insert(item.clone(), names);
            }
        }
        layout = catalog.layout(&request, report.chip(), Some(&plan));
    }
    let crate::catalog::layout::Layout { sections, definitions, rules, .. } = &mut layout;
    let kept =
        old.sections.iter().filter(|it| saved.iter().any(|id| it.id.eq_ignore_ascii_case(id)));
    sections.splice(0..0, kept.cloned());
    for (name, definition) in old.definitions {
        if definitions.get(&name).is_none_or(|new| matches!(new.body, Body::Absent(_))) {
            definitions.insert(name, definition);
        }
    }
    let shown: Vec<&String> = sections.iter().flat_map(|it| &it.rows).map(|row| &row.key).collect();
    let is_about_shown = |rule: &crate::catalog::layout::Rule| {
        let stands_for = |name: &str| {
            definitions
                .get(name)
                .map(|it| it.body.names())
                .unwrap_or_default()
                .iter()
                .any(|part| shown.iter().any(|key| key == part))
        };
        rule.when
            .names()
            .into_iter()
            .all(|name| shown.iter().any(|key| *key == name) || stands_for(name))
    };
    let carried: Vec<_> = old
        .rules
        .into_iter()
        .filter(|rule| is_about_shown(rule) && rules.iter().all(|it| it.id != rule.id))
        .collect();
    rules.extend(carried);
    report.layout = layout;
    let trace = Trace::new(report)?;
    let is_lacking = |key: &&str| {
        key.contains('.')
            && *key != DURATION
            && trace.metric_index(key).is_none()
            && trace.sampled_index(key).is_none()
    };
    let lacking: Vec<&str> = report.layout.keys().into_iter().filter(is_lacking).collect();
    if let Some(first) = lacking.first() {
        let text = format!(
            "the report lacks {} of these metrics, such as {first}: profile again to collect them",
            lacking.len()
        );
        if flags.strict {
            return Err(usage(text));
        }
        warn(&text);
    }
    Ok(())
}
