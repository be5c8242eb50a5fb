//! Reading a URL, which needs no server.

use truemark_postgres::Address;

#[test]
fn tls_is_required_unless_the_server_is_on_this_machine_or_the_url_turns_it_off() {
    for (rest, uses_tls) in [
        ("db.example.com/app", true),
        ("db.example.com/app?sslmode=prefer", true),
        ("db.example.com/app?sslmode=disable", false),
        ("localhost,db.example.com/app", true),
        ("localhost/app?hostaddr=192.0.2.1", true),
        ("localhost/app?sslmode=Verify-Full", true),
        ("localhost/app", false),
        ("[::1]:5433/app", false),
        ("/app?host=/var/run/postgresql", false),
    ] {
        assert_eq!(Address::parse(&format!("postgres://{rest}")).unwrap().uses_tls(), uses_tls, "{rest}");
    }
}

#[test]
fn a_url_that_was_read_from_a_file_means_the_same() {
    let address = Address::parse("\u{feff}PostgreSQL://app:s3cret@db.example.com/docs\r\n").unwrap();
    assert_eq!(format!("{address} {address:?}"), "db.example.com:5432/docs db.example.com:5432/docs");
}

#[test]
fn no_part_of_a_password_is_shown_however_badly_it_is_written() {
    for url in [
        "postgres://app:s3cret@s3cret@db.example.com/docs",
        "postgres://app:s3cret/s3cret@db.example.com/docs",
        "postgres://app:s3cret?s3cret@db.example.com/docs",
        "postgres://app:s3cret/docs",
        "postgres://db.example.com/docs?password=s3cret&s3cret=1",
        "postgres://db.example.com/docs?password=s3cret&sslmode=s3cret",
        "mysql://app:s3cret@db.example.com/docs",
        "host=db.example.com password=s3cret",
    ] {
        let refusal = Address::parse(url).unwrap_err();
        assert!(!format!("{refusal} {refusal:?}").contains("s3cret"), "{refusal}");
    }
}
