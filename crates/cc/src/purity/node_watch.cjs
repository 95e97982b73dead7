// hone has Node load this before a generator. It changes no result. When the generator draws a
// random number or asks for the time, it tries to open a path that cannot exist, which the tracer sees.
'use strict';
const { openSync } = require('fs');
const crypto = require('crypto');

const told = new Set();
function tell(event) {
  if (told.has(event)) return;
  told.add(event);
  try {
    openSync(`/dev/null/hone-${event}`);
  } catch {}
}

function watch(owner, names, event) {
  for (const name of names.split(' ')) {
    const property = owner && Object.getOwnPropertyDescriptor(owner, name);
    if (!property || !property.configurable || typeof owner[name] !== 'function') continue;
    const value = new Proxy(owner[name], {
      apply(target, self, values) {
        tell(event);
        return Reflect.apply(target, self, values);
      },
    });
    Object.defineProperty(owner, name, { value, writable: true });
  }
}

watch(Math, 'random', 'chance');
watch(crypto, 'randomBytes randomFill randomFillSync randomInt randomUUID randomUUIDv7', 'chance');
watch(crypto, 'generateKey generateKeySync generateKeyPair generateKeyPairSync', 'chance');
watch(crypto, 'generatePrime generatePrimeSync createDiffieHellman createECDH', 'chance');
watch(crypto, 'pseudoRandomBytes publicEncrypt sign createSign', 'chance');
if (crypto.webcrypto) {
  for (const owner of [crypto.webcrypto, crypto.webcrypto.subtle]) {
    watch(Object.getPrototypeOf(owner), 'getRandomValues randomUUID generateKey sign', 'chance');
  }
}

watch(Date, 'now', 'clock');
watch(process.hrtime, 'bigint', 'clock');
watch(process, 'hrtime uptime', 'clock');
const { performance } = require('perf_hooks');
for (let owner = performance; owner; owner = Object.getPrototypeOf(owner)) watch(owner, 'now', 'clock');
const watchedDate = new Proxy(Date, {
  apply(target) {
    tell('clock');
    return target();
  },
  construct(target, values, made) {
    if (values.length === 0) tell('clock');
    return Reflect.construct(target, values, made === watchedDate ? target : made);
  },
});
Date.prototype.constructor = watchedDate;
global.Date = watchedDate;
tell('start');
