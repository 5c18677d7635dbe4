//! One transaction with the user's data. Each scenario runs on each database.

mod crashes;
mod fencing;
mod losses;
mod outcomes;
mod pruning;
mod shop;

macro_rules! on_each_database {
    ($($file:ident::$scenario:ident,)*) => {
        mod redb {
            $(#[test] fn $scenario() { super::$file::$scenario::<::redb::Database>() })*
        }
        #[cfg(feature = "rusqlite")]
        mod sqlite {
            $(#[test] fn $scenario() { super::$file::$scenario::<onceledger::receipt::Sqlite>() })*
        }
    };
}

on_each_database! {
    crashes::after_a_kill_at_any_step_a_retry_leaves_one_row,
    crashes::after_a_kill_at_any_step_a_pass_and_a_take_leave_one_row,
    crashes::a_failed_commit_is_resolved_either_way,
    crashes::a_restored_ledger_finds_the_receipt_of_its_doubt,
    fencing::a_stale_holder_does_nothing_whatever_became_of_its_key,
    fencing::a_resolver_waits_for_a_transaction_that_is_under_way,
    fencing::a_retry_that_skips_the_hook_gets_the_first_result,
    fencing::a_key_that_is_used_again_is_not_fooled_by_its_old_receipt,
    losses::a_receipt_settles_a_key_that_the_ledger_has_lost,
    losses::an_expired_key_loses_its_receipt_at_the_next_pruning,
    losses::a_receipt_of_format_1_counts_for_its_retention,
    outcomes::only_done_work_commits,
    outcomes::work_whose_result_cannot_be_kept_runs_once,
    outcomes::scopes_and_keys_never_share_a_receipt,
    outcomes::an_unreadable_receipt_keeps_its_key_in_doubt,
    outcomes::the_async_forms_can_be_spawned,
    pruning::only_the_receipts_of_forgotten_keys_go,
    pruning::a_kept_key_keeps_its_receipt,
    pruning::the_table_levels_off_unasked,
}
