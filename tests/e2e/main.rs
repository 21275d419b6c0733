//! The real binary between a programmed agent and a recording tool server, all on loopback.
//!
//! `rig` starts things and talks to them; every other module is one subject.

mod rig;

mod agreement;
mod approvals;
mod budgets;
mod by_hand;
mod cases;
mod check;
mod control;
mod demo;
mod docs;
mod evaluation;
mod export;
mod expressions;
mod facts;
mod faults;
mod format;
mod gates;
mod idempotency;
mod import;
mod init;
mod invariants;
mod isolation;
mod journal;
mod library;
mod listeners;
mod llm;
mod llm_withheld;
mod lock;
mod log;
mod matchers;
mod mcp;
mod metrics;
mod numbers;
mod parsing;
mod provenance;
mod proxy;
mod recovery;
mod reload;
mod replay;
mod replicas;
mod report;
mod rules;
mod sequences;
mod serving;
mod shadow;
mod shared;
mod structure;
mod tls;
mod totals;
mod upstreams;
mod vpp;
mod work_budget;
