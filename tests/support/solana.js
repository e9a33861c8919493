// Wallets, and a stand-in for a Solana node with the shapes of its JSON-RPC documentation.
import { generateKeyPairSync, randomBytes, sign } from "node:crypto";
import bs58 from "bs58";
import { startEndpoint } from "./endpoint.js";

const MEMO_PROGRAM = "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr";

export function newWallet() {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const pubkey = bs58.encode(Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url"));
  return {
    pubkey,
    address: `solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp:${pubkey}`,
    sign: (text) => bs58.encode(sign(null, Buffer.from(text), privateKey)),
  };
}

export async function startNode(t) {
  const transactions = new Map();
  const node = await startEndpoint(t, ({ json: { id, method, params } }) => {
    const isAskedRightly = params[1].encoding === "jsonParsed" && params[1].commitment === "confirmed";
    const results = {
      getBalance: { context: { slot: 1 }, value: 5000 },
      getTransaction: (isAskedRightly && transactions.get(params[0])) || null,
    };
    const result = results[method];
    const isTooNew = result?.version > (params[1].maxSupportedTransactionVersion ?? -1);
    const error = { code: -32015, message: "Transaction version is not supported by the requesting client" };
    return { body: JSON.stringify({ jsonrpc: "2.0", id, ...(isTooNew ? { error } : { result }) }) };
  });
  /** Returns the signature of a transaction that has landed. With `isRaw`, the node cannot parse its program. */
  const land = ({ pubkey }, memo, { err = null, signer = true, programId = MEMO_PROGRAM, version = 0, isRaw } = {}) => {
    const signature = bs58.encode(randomBytes(64));
    const content = isRaw
      ? { accounts: [], data: bs58.encode(Buffer.from(memo)) }
      : { parsed: memo, program: "spl-memo" };
    const message = {
      accountKeys: [
        { pubkey: newWallet().pubkey, signer: true, writable: true, source: "transaction" },
        { pubkey, signer, writable: false, source: "transaction" },
      ],
      instructions: [{ ...content, programId, stackHeight: null }],
    };
    transactions.set(signature, {
      version,
      slot: 1,
      blockTime: 1,
      meta: { err, fee: 5000 },
      transaction: { signatures: [signature], message },
    });
    return signature;
  };
  return Object.assign(node, { land });
}
