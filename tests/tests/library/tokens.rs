//! Tokens last until they are revoked, and their secrets are kept nowhere.

use std::{fs::File, time::Duration};

use truemark::{Grant, Role, Timestamp};
use truemark_tests::{Fixture, Scripted, ada};

#[tokio::test]
async fn a_token_and_its_revocation_survive_a_restart() {
    let mut store = Fixture::shipping(&[("a", "1")]).await;
    let grant = Grant::new("Zoë", Role::Write).partitions(["docs"]).until(Timestamp::now() + Duration::from_secs(3600));
    let (kept, leaked) = (store.add_token(grant.clone()).await.unwrap(), store.add_token(grant.clone()).await.unwrap());
    store.by(&ada()).revoke_token(&format!("{}\n", leaked.token)).await.unwrap();
    store.restart().await;
    assert_eq!(store.check_token(&kept.token).await.unwrap(), Some(grant));
    assert_eq!(store.check_token(&leaked.token).await.unwrap(), None);
    let again = store.revoke_token(&leaked.id).await.unwrap();
    assert_eq!(again.revoked_by, Some((&ada()).into()));
    let listed: Vec<_> = store.tokens().await.unwrap().into_iter().map(|token| (token.id, token.revoked_at)).collect();
    assert_eq!(listed, [(kept.id, None), (leaked.id, again.revoked_at)]);
}

#[tokio::test]
async fn a_secret_is_in_no_file_or_message_and_a_backup_has_no_tokens() {
    let store = Fixture::on(None, Scripted::default(), |builder| builder).await.ship(&[("a", "1")]).await;
    let made = store.add_token(Grant::new("ada", Role::Admin)).await.unwrap();
    let (secret, file) = (&made.token[20..50], std::fs::read_to_string(store.store().join("tokens.json")).unwrap());
    let mistyped = store.revoke_token(&made.token[1..]).await.unwrap_err();
    assert_eq!(mistyped.code(), "no_such_token");
    for shown in [file, format!("{made:?} {:?} {mistyped} {mistyped:?}", store.tokens().await.unwrap())] {
        assert!(shown.contains(&made.id) && !shown.contains(secret), "{shown}");
    }
    store.backup(File::create(store.scratch("archive")).unwrap()).await.unwrap();
    let copy = Fixture::new().await;
    copy.load(File::open(store.scratch("archive")).unwrap()).await.unwrap();
    assert_eq!(copy.check_token(&made.token).await.unwrap(), None);
}

#[tokio::test]
async fn a_damaged_file_of_tokens_admits_nobody_and_is_not_written_over() {
    let mut store = Fixture::on(None, Scripted::default(), |builder| builder).await.ship(&[("a", "1")]).await;
    let (made, file) =
        (store.add_token(Grant::new("ada", Role::Read)).await.unwrap(), store.store().join("tokens.json"));
    store.while_stopped(|_| std::fs::write(&file, "[{").unwrap()).await;
    assert!(store.check_token(&made.token).await.unwrap_err().to_string().contains("tokens.json"));
    store.add_token(Grant::new("bob", Role::Read)).await.unwrap_err();
    assert_eq!(std::fs::read_to_string(file).unwrap(), "[{");
}

#[tokio::test]
async fn a_token_that_could_never_be_used_is_refused() {
    let store = Fixture::shipping(&[]).await;
    let reader = |name: &str| Grant::new(name, Role::Read);
    let named = ["", " ", "System", "reconciler", "a\nb", &"a".repeat(1000)].map(reader);
    let placed = ["", "a,b", "a b", "docs/*", "[ab]"].map(|pattern| reader("ada").partitions([pattern]));
    let others = [reader("ada").partitions([""; 0]), reader("ada").until(Timestamp::now())];
    for grant in named.into_iter().chain(placed).chain(others) {
        assert_eq!(store.add_token(grant.clone()).await.unwrap_err().code(), "invalid_input", "{grant:?}");
    }
    assert_eq!(store.tokens().await.unwrap(), []);
}

#[test]
fn a_pattern_matches_whole_names() {
    let grant = Grant::new("ada", Role::Read).partitions(["docs", "team-*", "v?.x"]);
    assert_eq!(["docs", "team-", "team-a.b", "v1.x"].map(|name| grant.covers(name)), [true; 4]);
    assert_eq!(["docs2", "mydocs", "Docs", "team", "v10.x", "v1-x"].map(|name| grant.covers(name)), [false; 6]);
}

#[tokio::test]
async fn no_flipped_bit_in_the_file_of_tokens_revives_a_revoked_one() {
    let mut store = Fixture::on(None, Scripted::default(), |builder| builder).await;
    let made = store.add_token(Grant::new("ada", Role::Admin)).await.unwrap();
    store.revoke_token(&made.id).await.unwrap();
    store.restart().await;
    let file = store.store().join("tokens.json");
    let sound = std::fs::read(&file).unwrap();
    for position in 0..sound.len() {
        let mut bytes = sound.clone();
        bytes[position] ^= 1;
        std::fs::write(&file, bytes).unwrap();
        assert!(store.tokens().await.is_err(), "at byte {position}");
    }
    assert!(store.check_token(&made.token).await.is_err());
}
