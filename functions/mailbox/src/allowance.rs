//! What all wallets together may do in a day, so that strangers cannot spend the store's quota.

use hookwake_core::Context;
use hookwake_store::HasStore;
use hookwake_store::{Settings, params};

use crate::{Refusal, refuse};

/// Once the allowance is spent, this writes nothing.
pub(crate) async fn spend(cx: &Context, settings: &Settings) -> Result<(), Refusal> {
    let spend = params!(day = cx.now().start_of_day(), most = settings.wallet_actions_per_day).bind(
        "INSERT INTO daily_counts SELECT 'wallet actions', :day, 1 WHERE :most > 0
         ON CONFLICT DO UPDATE SET used = CASE WHEN day < :day THEN 1 ELSE used + 1 END, day = max(day, :day)
         WHERE day < :day OR used < :most
         RETURNING used",
    );
    let [spent] = cx.store().write(vec![spend]).await?;
    if spent.is_empty() {
        refuse("this gateway has done all that it does for wallets in a day: come back after 00:00 UTC")
    } else {
        Ok(())
    }
}
