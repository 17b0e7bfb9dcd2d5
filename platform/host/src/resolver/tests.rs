use super::*;

#[test]
fn an_address_needs_no_look_up_and_what_can_never_resolve_is_refused() {
    for address in ["10.0.0.5:7702", "[fe80::1%2]:7702"] {
        let mut resolver = Resolver::new(address, false).unwrap();
        assert!(resolver.shared.is_none() && resolver.addresses() == [address.parse().unwrap()]);
    }
    for bad in ["", "feed", "10.0.0.5", ":7702", "feed:", "feed:77020", "tcp://feed:7702", "a:1,b:1", "a b:1"] {
        assert!(Resolver::new(bad, false).is_err_and(|error| error.0.contains("is not HOST:PORT")), "{bad}");
    }
}
