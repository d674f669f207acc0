
const main = document.querySelector("main"), { puzzle, parts, bits, url } = main.dataset;
const say = (text) => { main.querySelector("[role=status]").textContent = text; };

// SHA-256 of one block. The browser's own is slow for short texts, and missing without HTTPS.
const primes = [];
for (let n = 2; primes.length < 64; n++) if (primes.every((p) => n % p)) primes.push(n);
const fractions = (root) => Int32Array.from(primes, (p) => (root(p) % 1) * 2 ** 32);
const K = fractions(Math.cbrt), H = fractions(Math.sqrt), w = new Int32Array(64);
const turn = (x, n) => (x >>> n) | (x << (32 - n));

function firstWord() {
  let a = H[0], b = H[1], c = H[2], d = H[3], e = H[4], f = H[5], g = H[6], h = H[7];
  for (let i = 0; i < 64; i++) {
    if (i > 15) {
      const x = w[i - 15], y = w[i - 2];
      w[i] = w[i - 16] + w[i - 7] + (turn(x, 7) ^ turn(x, 18) ^ (x >>> 3))
        + (turn(y, 17) ^ turn(y, 19) ^ (y >>> 10));
    }
    const t = (h + K[i] + w[i] + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g))) | 0;
    const u = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g; g = f; f = e; e = (d + t) | 0; d = c; c = b; b = a; a = (t + u) | 0;
  }
  return a + H[0];
}

async function solve() {
  const numbers = [];
  w.set(puzzle.slice(-64).match(/.{8}/g).map((word) => parseInt(word, 16)));
  w[10] = 1 << 31;
  w[15] = 320;
  for (w[8] = 0; w[8] < parts; w[8]++) {
    if (w[8] % 8 == 0) await new Promise((go) => setTimeout(go));
    for (w[9] = 0; firstWord() >>> (32 - bits); ) w[9]++;
    numbers.push(w[9]);
  }
  return numbers;
}

async function pass() {
  say("This takes about a second, and needs nothing from you.");
  const grants = async (headers) => (await fetch(url, { headers, redirect: "manual" })).type == "opaqueredirect";
  if (!await grants({ "X-Solution": [puzzle, ...await solve()].join(" ") })) throw new Error();
  if (!await grants({})) return say("This check needs a cookie. Allow cookies for this site, and load the page again.");
  if (!main.querySelector("strong")) return location.reload();
  say("The check is done.");
  const button = main.querySelector("button");
  button.onclick = () => location.reload();
  button.hidden = false;
  button.focus();
}

pass().catch(() => say("The check did not work. Load the page again."));
