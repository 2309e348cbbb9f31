use serde_json::Value;
use trama_tests::Setup;

/// A change to the API shows in review as a change to the snapshot. `INSTA_UPDATE=always` rewrites it.
#[tokio::test]
async fn the_served_document_is_the_reviewed_one() {
    let setup = Setup::with(&[("TRAMA_PUBLIC_URL", "https://trama.example/")]).await;
    let document: Value = setup.anonymous.get("/openapi.json").await.ok();
    assert_eq!(setup.anonymous.get("openapi.json").await.ok(), document);
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("openapi", serde_json::to_string_pretty(&document).unwrap());
    });
}
