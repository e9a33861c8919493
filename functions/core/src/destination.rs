//! Where an outbound call may go. A URL that a stranger chose must not lead into the network that
//! the gateway runs in.
//!
//! What a URL shows is checked when its [`Destination`] is made. What its name resolves to is for
//! the `Http` adapter to check, with [`is_public`].

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// IANA's special-purpose networks that are not reachable globally, with multicast.
const SPECIAL_V4: [(Ipv4Addr, u32); 14] = [
    (Ipv4Addr::new(0, 0, 0, 0), 8),
    (Ipv4Addr::new(10, 0, 0, 0), 8),
    (Ipv4Addr::new(100, 64, 0, 0), 10),
    (Ipv4Addr::new(127, 0, 0, 0), 8),
    (Ipv4Addr::new(169, 254, 0, 0), 16),
    (Ipv4Addr::new(172, 16, 0, 0), 12),
    (Ipv4Addr::new(192, 0, 0, 0), 24),
    (Ipv4Addr::new(192, 0, 2, 0), 24),
    (Ipv4Addr::new(192, 88, 99, 0), 24),
    (Ipv4Addr::new(192, 168, 0, 0), 16),
    (Ipv4Addr::new(198, 18, 0, 0), 15),
    (Ipv4Addr::new(198, 51, 100, 0), 24),
    (Ipv4Addr::new(203, 0, 113, 0), 24),
    (Ipv4Addr::new(224, 0, 0, 0), 3),
];
const GLOBAL_V6: (Ipv6Addr, u32) = (Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);
/// Inside the global range: tunnels, which can end anywhere, and examples.
const SPECIAL_V6: [(Ipv6Addr, u32); 4] = [
    (Ipv6Addr::new(0x2001, 0, 0, 0, 0, 0, 0, 0), 23),
    (Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0), 32),
    (Ipv6Addr::new(0x2002, 0, 0, 0, 0, 0, 0, 0), 16),
    (Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 0), 20),
];
/// The last 32 bits of these are an IPv4 address: mapped, and through NAT64.
const CARRYING_V4: [(Ipv6Addr, u32); 2] =
    [(Ipv6Addr::new(0, 0, 0, 0, 0, 0xffff, 0, 0), 96), (Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96)];
/// Top-level names that only mean something inside a network. Spin reads `self.alt` as the app itself.
const LOCAL_ZONES: [&str; 6] = ["alt", "arpa", "internal", "local", "localdomain", "localhost"];

pub const MAX_URL_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// For a URL that the operator chose.
    Anywhere,
    PublicOnly,
}

/// An `http` or `https` URL that, as far as its text shows, is on its network.
#[derive(Clone)]
pub struct Destination {
    url: Url,
    network: Network,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DestinationError {
    #[error("it is not a URL that starts with https:// or http://")]
    NotHttp,
    #[error("it must start with https://")]
    NotHttps,
    #[error("it may have {MAX_URL_BYTES} bytes")]
    TooLong,
    #[error("it holds a user or password, which belong in a header")]
    Credentials,
    #[error("{0} is not a public address")]
    NotPublic(String),
}

impl Destination {
    pub fn new(url: &str, network: Network) -> Result<Self, DestinationError> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(DestinationError::NotHttp)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(DestinationError::Credentials);
        }
        let host = url.host().ok_or(DestinationError::NotHttp)?;
        if network == Network::PublicOnly && !may_be_public(&host) {
            return Err(DestinationError::NotPublic(host.to_string()));
        }
        Ok(Self { url, network })
    }

    /// For a URL that a caller supplied: public HTTPS, unless the operator has named its origin.
    pub fn of_caller(url: &str, allowed_origins: &[String]) -> Result<Self, DestinationError> {
        if url.len() > MAX_URL_BYTES {
            return Err(DestinationError::TooLong);
        }
        let anywhere = Self::new(url, Network::Anywhere)?;
        let is_its_origin =
            |origin: &String| Url::parse(origin).is_ok_and(|origin| origin.origin() == anywhere.url.origin());
        match anywhere.url.scheme() {
            _ if allowed_origins.iter().any(is_its_origin) => Ok(anywhere),
            "https" => Self::new(url, Network::PublicOnly),
            _ => Err(DestinationError::NotHttps),
        }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn network(&self) -> Network {
        self.network
    }
}

/// Whether `address` is one on the open internet.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            !SPECIAL_V4.iter().any(|(network, bits)| (address.to_bits() ^ network.to_bits()).leading_zeros() >= *bits)
        }
        IpAddr::V6(address) => {
            let is_in =
                |(network, bits): &(Ipv6Addr, u32)| (address.to_bits() ^ network.to_bits()).leading_zeros() >= *bits;
            if CARRYING_V4.iter().any(is_in) {
                let [.., a, b, c, d] = address.octets();
                return is_public([a, b, c, d].into());
            }
            is_in(&GLOBAL_V6) && !SPECIAL_V6.iter().any(is_in)
        }
    }
}

fn may_be_public(host: &Host<&str>) -> bool {
    match *host {
        Host::Ipv4(address) => is_public(address.into()),
        Host::Ipv6(address) => is_public(address.into()),
        // A name without a dot is completed from the machine's own search domains.
        Host::Domain(name) => {
            let name = name.trim_end_matches('.');
            // Inside Google's cloud, these names can lead to private services.
            !name.ends_with(".run.app") && name.rsplit_once('.').is_some_and(|(_, zone)| !LOCAL_ZONES.contains(&zone))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(url: &str, network: Network) -> Option<DestinationError> {
        Destination::new(url, network).err()
    }

    #[test]
    fn special_networks_are_not_public_up_to_their_edges() {
        let special = "0.0.0.0 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 169.254.0.1 172.16.0.0
            172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.1.1 198.19.255.255 198.51.100.1 203.0.113.1
            224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1
            2001:db8::1 2002:a00:1::1 3fff::1 fc00::1 fdff::1 fe80::1 ff02::1";
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0
            192.169.0.0 198.20.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2001:200::1 2a00::1";

        for (addresses, expected) in [(special, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn a_private_host_is_refused_however_it_is_spelled_and_only_on_demand() {
        let hosts = "127.0.0.1:8080 127.1 2130706433 0x7f.1 0177.0.0.1 １２７.0.0.1 %31%30.0.0.1 [::1] [::ffff:7f00:1]
            localhost LOCALHOST. app.localhost printer.local db.internal router.home.arpa self.alt intranet";

        for url in hosts.split_whitespace().map(|host| format!("http://{host}/path")) {
            assert!(matches!(refusal(&url, Network::PublicOnly), Some(DestinationError::NotPublic(_))), "{url}");
            assert_eq!(refusal(&url, Network::Anywhere), None, "{url}");
        }
    }

    #[test]
    fn a_callers_url_is_public_https_unless_its_origin_is_named() {
        let named = ["http://127.0.0.1:9000".to_owned()];
        let network = |url: &str| Destination::of_caller(url, &named).map(|to| to.network());

        assert_eq!(network("https://example.com:8443/a"), Ok(Network::PublicOnly));
        assert_eq!(network("http://127.1:9000/a"), Ok(Network::Anywhere));
        for url in ["http://example.com/", "http://127.0.0.1:9001/", "http://127.0.0.1:9000.example.com/"] {
            assert!(network(url).is_err(), "{url}");
        }
        for host in
            "127.0.0.1:9000 169.254.169.254 0xa9fea9fe [fd00:ec2::254] metadata metadata.google.internal a.run.app"
                .split(' ')
        {
            assert!(matches!(network(&format!("https://{host}/")), Err(DestinationError::NotPublic(_))), "{host}");
        }
        assert_eq!(network("http://a@127.0.0.1:9000/"), Err(DestinationError::Credentials));
        assert_eq!(
            network(&format!("https://example.com/{}", "a".repeat(MAX_URL_BYTES))),
            Err(DestinationError::TooLong)
        );
    }

    #[test]
    fn public_hosts_pass() {
        for url in ["https://example.com/a?b=c", "http://localhost.example.com.:8080", "http://11.0.0.1"] {
            assert_eq!(refusal(url, Network::PublicOnly), None, "{url}");
        }
    }

    #[test]
    fn only_http_urls_without_credentials_are_destinations() {
        for url in ["file:///notes.txt", "ftp://example.com", "example.com", "https://", ""] {
            assert_eq!(refusal(url, Network::Anywhere), Some(DestinationError::NotHttp), "{url}");
        }
        for url in ["https://user@example.com", "https://:word@example.com"] {
            assert_eq!(refusal(url, Network::Anywhere), Some(DestinationError::Credentials), "{url}");
        }
    }
}
