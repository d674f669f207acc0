"""The application's own lines: logins, payments and whatever else it logs as JSON objects."""

#: The context of the lines of an events file or topic. No topic's name and no W3C header is this.
EVENTS = "#events"
#: What applications call the events that the product knows, as patterns for RE2 and for Java.
NAMES = {
    "login": "(?i)^(user[._ -]?)?(log(ged)?[._ -]?[io]n|sign(ed)?[._ -]?in|authenticat(e|ion))$",
    "signup": "(?i)^(user[._ -]?)?(sign(ed)?[._ -]?up|register(ed)?|registration)$",
    "payment": "(?i)^(payment|charge|purchase|checkout)$",
}
