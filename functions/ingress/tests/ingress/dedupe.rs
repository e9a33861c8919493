//! How long a sender's delivery id is remembered.

use std::time::Duration;

use hookwake_harness::Bench;
use http::Request;

const MINUTE: Duration = Duration::from_mins(1);
const DAY: Duration = Duration::from_hours(24);

#[tokio::test]
async fn a_delivery_is_a_duplicate_for_seven_days() {
    let bench = Bench::with_bot("github").await;
    // The example in GitHub's "Validating webhook deliveries".
    let is_duplicate = async || {
        let request = Request::post("/hooks/hook?thread=t")
            .header("x-hub-signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")
            .header("x-github-delivery", "same");
        let (status, answer) = bench.send(request, "Hello, World!".to_owned()).await;
        assert_eq!(status, 202);
        answer["duplicate"] == true
    };

    assert!(!is_duplicate().await);
    bench.clock.advance(7 * DAY - MINUTE);
    assert!(is_duplicate().await);
    bench.clock.advance(MINUTE);
    assert!(!is_duplicate().await);
    assert!(is_duplicate().await);
}
