"""What a route's last words say of its form. They are compared without accents."""

import re
import unicodedata

from fraud_ip.onboarding.forms.attempts import Route

_WORDS = {
    "signup": """
        register registration sign.?up create.?(account|post) join registrieren registrierung
        inscription registro registrarse registrar registrati registrazione registreren cadastro
        rejestracja registrace kayit daftar регистрация 注册 登録 회원가입
    """,
    "login": r"""
        (user|do|wp|ajax)?log.?[io]n(.?(post|check))? sign.?in j_security_check authenticat(e|ion)
        auth(.(password|local|email|callback.credentials))? (?<!api.)(?<!v\d.)sessions?
        anmelden anmeldung einloggen connexion se.connecter identification iniciar.?sesion
        inicio.?sesion acceso acceder ingresar entrar accedi accesso inloggen aanmelden logowanie
        zaloguj prihlaseni prihlasit belepes bejelentkezes logga.?in logg.?inn log.?ind kirjaudu
        autentificare giris masuk dang.?nhap vk?hod вход войти 登录 登入 ログイン 로그인
    """,
    "payment": """
        pay payments?(.information)? check.?out purchase charge place.?order
        orders?.(confirm|place|submit) (be)?zahl(en|ung) kasse paiement payer pago pagar
        pagamento betal(en|ing|a|ning) afrekenen platnosc platba odeme oplata оплата 支付 決済 결제
    """,
    "comment": """
        comments?(.post)? reviews? contact(.us)? feedback kommentare? kontakt commentaires?
        comentarios? contacto contato commenti? contatti reactie komentarz комментарий 评论 コメント
    """,
}
_ENDING = (
    r"([^a-z0-9]+(submit|process|post|send|do|new|index|action|php|aspx?|jsp|html?|json))*\W*$"
)
#: Apps, other servers and pages call these by themselves, and may fail for hours.
_NO_FORM = re.compile(
    r"token|refresh|hook|callback(?!.credentials)|update|log.?out|xmlrpc|heartbeat"
)
#: A path must be safe to write as a glob, and short enough to read.
_PLAIN = re.compile(r"/[\w/.*:@~+,=-]{0,200}")


def kind_by_name(route: Route) -> str | None:
    """A parameter that names a job says more than the script's name."""
    names = [parameter.partition("=")[2] for parameter in route.parameters] or [route.path]
    return next((kind for kind in _WORDS for name in names if _is_named(kind, name)), None)


def can_be_a_form(route: Route) -> bool:
    return is_plain(route.path) and not _NO_FORM.search(str(route))


def is_plain(path: str) -> bool:
    return bool(_PLAIN.fullmatch(path))


def _is_named(kind: str, name: str) -> bool:
    words = "|".join(_plain(_WORDS[kind]).split())
    return bool(re.search(rf"(?<![^\W_])({words}){_ENDING}", _plain(name)))


def _plain(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
