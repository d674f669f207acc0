# The events pack. docs/events.md says how to use it. It is idle until the application logs events.
#
# Many clients on one account are only challenged, and never one that has been in that account, so
# that nobody can lock an owner out.
#
# A sample is a client, an event, its outcome, and perhaps an account and a card. `20x3s` sends it
# 20 times, 3 s apart, with {n} counting from 1. One that starts with YESTERDAY came a day before.

filters:
  events.login: {event: {regex: '(?i)^(user[._ -]?)?(log(ged)?[._ -]?[io]n|sign(ed)?[._ -]?in|authenticat(e|ion))$'}}
  events.signup: {event: {regex: '(?i)^(user[._ -]?)?(sign(ed)?[._ -]?up|register(ed)?|registration)$'}}
  events.payment: {event: {regex: '(?i)^(payment|charge|purchase|checkout)$'}}
  events.owner:  # has been in this account from this network, or gets in right away
    seen: {from: events, outcome: success, same: [network, account], before: 90d, after: 20s}
  events.own-card:  # has worked for this account on an earlier day
    seen: {from: events, outcome: success, same: [account, card], before: 90d, until: 12h}
  events.regular:  # somebody got in from this address on an earlier day
    seen: {from: events, outcome: success, before: 30d, until: 12h}
  events.has-been-in:  # this address, in this account
    seen: {from: events, outcome: success, same: [client, account], before: 90d}

thresholds:
  stuffing:
    catches: Many accounts that fail from an address where nobody has logged in on an earlier day.
    fooled_by: A new office whose staff all try while the login is down.
    reason: Tried many accounts
    from: events
    all: events.login
    distinct: account
    share: {outcome: failure, not: [events.regular, events.has-been-in], called: failed, at_least: 85%}
    count: 15
    within: 12h
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - 15x600s 203.0.113.1 login failure user{n}
    quiet:
      - [YESTERDAY 203.0.113.1 login success ann, '40x9s 203.0.113.1 login failure user{n}']
      - ['40x9s 203.0.113.1 login failure user{n}', '40x9s 203.0.113.1 login success user{n}']

  stuffing-hint:
    catches: Many accounts that fail from any address, which has never been in them.
    fooled_by: A carrier's address, while the login is down.
    reason: Failed with many accounts
    action: challenge
    from: events
    all: events.login
    distinct: account
    share: {outcome: failure, not: events.has-been-in, called: failed, at_least: 75%}
    count: 10
    within: 1h
    lateness: 5s
    fires:
      - [YESTERDAY 203.0.113.1 login success ann, '10x9s 203.0.113.1 Sign-In failure user{n}']
    quiet:
      - ['YESTERDAY 40x9s 203.0.113.1 login success user{n}', '40x9s 203.0.113.1 login failure user{n}']

  guessing:
    catches: Very many failed logins, for accounts that the address has never been in.
    fooled_by: A new device that retries a wrong password for hours.
    reason: Guessed passwords
    from: events
    all: events.login
    share: {outcome: failure, not: [events.regular, events.has-been-in], called: failed, at_least: 95%}
    count: 60
    within: 12h
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - 60x9s 203.0.113.1 login failure ann
    quiet:
      - 50x9s 203.0.113.1 login failure ann
      - [YESTERDAY 203.0.113.1 login success ann, 90x9s 203.0.113.1 login failure ann]

  one-account:
    catches: Many addresses that fail with one account, from networks that have never been in it.
    fooled_by: A shared account whose password was changed.
    reason: Guessed one account's password together with others
    action: challenge
    from: events
    all: events.login
    outcome: failure
    not: events.owner
    per: account
    distinct: client
    count: 8
    within: 2h
    lateness: 5s
    fires:
      - 8x600s 198.18.{n}.7 login failure ann
    quiet:
      - [YESTERDAY 203.0.113.1 login success ann, '30x60s 203.0.113.{n} login failure ann']

  cards:
    catches: Many cards from an address where nobody has logged in or paid on an earlier day, mostly declined.
    fooled_by: A new office whose staff all pay while the payment service is down.
    reason: Tested cards
    from: events
    all: events.payment
    distinct: card
    share: {outcome: failure, not: [events.regular, events.own-card], called: declined, at_least: 70%}
    count: 10
    within: 6h
    lateness: 5s
    expires: 4h
    repeat: 2
    fires:
      - 10x60s 203.0.113.1 payment failure - card{n}
    quiet:
      - 30x20s 203.0.113.1 payment failure ann card1
      - 30x20s 203.0.113.1 payment success user{n} card{n}

  cards-hint:
    catches: Several cards from any address, mostly declined.
    fooled_by: A customer who tries every card in the house.
    reason: Tried several cards
    action: challenge
    from: events
    all: events.payment
    distinct: card
    share: {outcome: failure, not: events.own-card, called: declined, at_least: 70%}
    count: 6
    within: 1h
    lateness: 5s
    fires:
      - [YESTERDAY 203.0.113.1 login success ann, '6x60s 203.0.113.1 payment failure ann card{n}']
    quiet:
      - 4x60s 203.0.113.1 payment failure ann card{n}

  account-cards:
    catches: Many new cards on one account from any addresses, at least half of them declined.
    fooled_by: An application that logs all guests as one account, while payments are down.
    reason: Tested cards on one account
    action: challenge
    from: events
    all: events.payment
    not: events.own-card
    per: account
    distinct: card
    share: {outcome: failure, called: declined, at_least: 50%}
    count: 6
    within: 6h
    lateness: 5s
    fires:
      - 6x600s 198.18.{n}.7 payment failure ann card{n}
    quiet:
      - 40x60s 198.18.{n}.7 payment success guest card{n}

  signups:
    catches: A burst of sign-ups from one address.
    fooled_by: A class that signs up together.
    reason: Opened many accounts
    action: challenge
    from: events
    all: events.signup
    distinct: account
    count: 10
    within: 1h
    fires:
      - 10x60s 203.0.113.1 signup success user{n}
    quiet:
      - 20x20s 203.0.113.1 signup failure ann

  signups-network:
    catches: A burst of sign-ups from many addresses of one /24 or /48.
    fooled_by: A campaign of yours at one campus.
    reason: Opened accounts together with its network
    action: watch
    from: events
    all: events.signup
    per: network
    distinct: client
    count: 15
    within: 30m
    fires:
      - 15x60s 203.0.113.{n} signup success user{n}
    quiet:
      - 99x9s 198.18.{n}.7 signup success user{n}
