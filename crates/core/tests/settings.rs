//! What people type and save: addresses, keys and settings.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nearwire_core::{Address, Config, Key, Place, Transport};

#[test]
fn addresses_print_as_they_parse() {
    for (typed, printed) in [
        ("shm://ticks", "shm://ticks"),
        (" SHM://Ticks\r\n", "shm://Ticks"),
        ("shm:///run/a b", "shm:///run/a b"),
        ("Verbs://10.0.0.1:7000/", "verbs://10.0.0.1:7000"),
        ("verbs://10.0.0.1, [FD00::1]:7000", "verbs://10.0.0.1,[fd00::1]:7000"),
    ] {
        let address: Address = typed.parse().unwrap();
        assert_eq!(address.to_string(), printed);
        assert_eq!(printed.parse::<Address>().unwrap(), address);
    }
    let relative: Address = "shm://./socket".parse().unwrap();
    assert_eq!(*relative.place(), Place::Path(std::env::current_dir().unwrap().join("socket")));
}

#[test]
fn a_bad_address_says_what_is_wrong() {
    let long = format!("shm://{}", "x".repeat(200));
    for (typed, words) in [
        ("ticks", "must start with"),
        ("://x", "must start with"),
        ("shm://", "give a place"),
        ("verbs://::1:7000", "in brackets"),
        ("verbs://:7000", "host is missing"),
        ("verbs://10.0.0.1:70000", "from 0 to 65535"),
        ("verbs://localhost:7000", "Address::resolve"),
        ("shm://a\0b", "give a name"),
        (&long, "200 bytes"),
    ] {
        assert!(typed.parse::<Address>().unwrap_err().to_string().contains(words), "{typed:?}");
    }
    for typo in ["shm:ticks", "shm:/ticks"] {
        assert!(Config::listen(typo).is_err(), "{typo}");
    }
    let portless = Config::listen("10.0.0.1").unwrap().validate(Transport::VERBS);
    assert!(portless.unwrap_err().to_string().contains("a host and a port"));
}

#[test]
fn bad_settings_are_named() {
    let refusal = |adjust: fn(&mut Config)| {
        let mut config = Config::default();
        adjust(&mut config);
        config.validate(Transport::SHM).unwrap_err().to_string()
    };
    assert!(refusal(|config| config.window = 1).contains("Config::window is 1"));
    assert!(refusal(|config| config.failure_timeout = Default::default()).contains("failure_timeout"));
    assert!(refusal(|config| config.transport = Some("other".into())).contains("\"other\""));
    assert!(Config::transport(" Shm").validate(Transport::SHM).is_ok());
}

#[test]
fn a_key_file_is_made_once_and_is_private() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("nearwire/key");
    let read = || Key::from_file(&path).unwrap().reveal().to_owned();
    let keys = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(read)).map(|thread| thread.join().unwrap()));
    assert!(keys.iter().all(|key| *key == keys[0] && key.len() == 64));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);

    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(Key::from_file(&path).unwrap_err().to_string().contains("chmod 600"));
}

#[test]
fn a_key_is_its_text_however_it_was_saved() {
    let proof = |text: &str| text.parse::<Key>().unwrap().prove(&[b"challenge"]);
    for saved in ["secret\n", "secret\r\n", "\u{feff}secret", "  secret\t"] {
        assert_eq!(proof(saved), proof("secret"));
    }
    assert_ne!(proof("Secret"), proof("secret"));
    assert!(" \n".parse::<Key>().unwrap_err().to_string().contains("empty"));
    assert!(!format!("{:?}", Config::default().with_key("secret".parse().unwrap())).contains("secret"));
}
