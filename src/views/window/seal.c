/*
 * seal.c
 *		Proving that this cluster wrote a serialized state, and for which aggregate.
 *
 * An aggregate's deserializer trusts its input, since SQL cannot call it.  But a target's owner can
 * put any bytes into a state.  So the bytes are followed by a seal: a digest of a secret, the
 * aggregate and themselves.  The secret is the random one in the control file, which a standby
 * shares, and which no dump holds and only a role that may read the server's files can see.  Only
 *half of the digest is kept, so that it cannot be extended to cover more bytes.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "common/cryptohash.h"
#include "common/sha2.h"

#include "common/compat.h"
#include "views/window/codec.h"
#include "views/window/seal.h"

#define SEAL_BYTES (PG_SHA256_DIGEST_LENGTH / 2)

static void
compute(const List *objects, const char *bytes, Size length, uint8 *digest)
{
	pg_cryptohash_ctx *hash = pg_cryptohash_create(PG_SHA256);
	Oid oids[FUNC_MAX_ARGS + 3] = {list_length(objects)};

	Assert(oids[0] < lengthof(oids));
	for (int i = 0; i < list_length(objects); i++)
		oids[i + 1] = list_nth_oid(objects, i);
	if (pg_cryptohash_init(hash) < 0 ||
		pg_cryptohash_update(hash, (uint8 *) GetMockAuthenticationNonce(), MOCK_AUTH_NONCE_LEN) <
			0 ||
		pg_cryptohash_update(hash, (uint8 *) oids, (oids[0] + 1) * sizeof(Oid)) < 0 ||
		pg_cryptohash_update(hash, (const uint8 *) bytes, length) < 0 ||
		pg_cryptohash_final(hash, digest, PG_SHA256_DIGEST_LENGTH) < 0)
		elog(ERROR, "could not compute a digest: %s", pg_cryptohash_error(hash));
	pg_cryptohash_free(hash);
}

/*
 * A number that nearly always differs where seals do.  Here and below, "objects" are the OIDs of
 * the aggregate, its deserializer and the types of its arguments.
 */
uint32
seal_identity(const List *objects)
{
	uint32 digest[PG_SHA256_DIGEST_LENGTH / sizeof(uint32)];

	compute(objects, "", 0, (uint8 *) digest);
	return digest[0];
}

void
seal_write(const List *objects, const bytea *state, StringInfo out)
{
	uint8 digest[PG_SHA256_DIGEST_LENGTH];

	compute(objects, VARDATA_ANY(state), VARSIZE_ANY_EXHDR(state), digest);
	appendBinaryStringInfo(out, (char *) digest, SEAL_BYTES);
}

/* Reads a seal, and refuses a state that it is not for.  The time taken tells nothing of it. */
void
seal_check(const List *objects, const bytea *state, StringInfo in)
{
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	int difference = 0;

	codec_require(in->len - in->cursor >= SEAL_BYTES);
	compute(objects, VARDATA_ANY(state), VARSIZE_ANY_EXHDR(state), digest);
	for (int i = 0; i < SEAL_BYTES; i++)
		difference |= digest[i] ^ (uint8) in->data[in->cursor++];
	codec_require(difference == 0);
}
