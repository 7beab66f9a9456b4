/*
 * mask.c
 *		Hiding the characters of card numbers, addresses and other text.
 *
 * Each kind knows its well-formed values and which of their characters a partial mask keeps.  Any
 * other value is masked completely.  No error shows an argument, since a caller who mixed up their
 * order would put the secret in the log.
 */
#include "postgres.h"

#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "common/compat.h"

#define MASK_CHARACTER 'x'
#define MASK_TAIL 4 /* how many characters or digits a partial mask keeps */

typedef struct Characters
{
	pg_wchar *at;
	int length;
} Characters;

typedef struct MaskKind
{
	const char *name;
	bool keeps_dashes; /* even in a complete mask */

	/* Masks in place, and returns true.  Returns false for a malformed or too short value. */
	bool (*mask_partially)(Characters *value);
} MaskKind;

static Characters
to_characters(const text *value)
{
	int bytes = VARSIZE_ANY_EXHDR(value);
	Characters result = {palloc((bytes + (Size) 1) * sizeof(pg_wchar))};

	result.length = pg_mb2wchar_with_len(VARDATA_ANY(value), result.at, bytes);
	return result;
}

static text *
to_text(Characters value)
{
	char *bytes = palloc((Size) value.length * MAX_MULTIBYTE_CHAR_LEN + 1);

	return cstring_to_text_with_len(bytes, pg_wchar2mb_with_len(value.at, bytes, value.length));
}

static bool
is_one_of(pg_wchar character, const char *ascii)
{
	return character < 128 && strchr(ascii, character) != NULL;
}

static bool
is_space(pg_wchar character)
{
	return character < 128 && scanner_isspace(character);
}

static void
trim(Characters *value)
{
	while (value->length > 0 && is_space(value->at[value->length - 1]))
		value->length--;
	for (; value->length > 0 && is_space(value->at[0]); value->length--)
		value->at++;
}

/*
 * Masks all but a number's last digits.  It may contain "separators", of which "kept" stay visible.
 */
static bool
mask_number(Characters *value, int min_digits, int max_digits, const char *separators,
			const char *kept)
{
	int digits = 0;

	trim(value);
	for (int i = value->length - 1; i >= 0; i--)
	{
		bool is_digit = is_one_of(value->at[i], "0123456789");

		if (!is_digit && !is_one_of(value->at[i], separators))
			return false;
		if (is_digit ? ++digits > MASK_TAIL : !is_one_of(value->at[i], kept))
			value->at[i] = MASK_CHARACTER;
	}
	return digits >= min_digits && digits <= max_digits;
}

static bool
mask_card(Characters *value)
{
	return mask_number(value, 12, 19, "- ", "- ");
}

static bool
mask_phone(Characters *value)
{
	return mask_number(value, 7, 15, "-+()./ ", "");
}

/* A domain may hold only what a host name does, so that no text after the address is kept. */
static bool
mask_email(Characters *value)
{
	int at_sign = 0;

	trim(value);
	for (; at_sign < value->length && value->at[at_sign] != '@'; at_sign++)
	{
		if (is_space(value->at[at_sign]))
			return false;
		if (at_sign > 0)
			value->at[at_sign] = MASK_CHARACTER;
	}
	for (int i = at_sign + 1; i < value->length; i++)
	{
		if (value->at[i] < 128 && !isalnum(value->at[i]) && !is_one_of(value->at[i], ".-"))
			return false;
	}
	return at_sign > 1 && at_sign < value->length - 1;
}

static bool
mask_generic(Characters *value)
{
	for (int i = 0; i < value->length - MASK_TAIL; i++)
		value->at[i] = MASK_CHARACTER;
	return value->length > MASK_TAIL;
}

static const MaskKind kinds[] = {
	{"card", true, mask_card},
	{"email", false, mask_email},
	{"phone", false, mask_phone},
	{"generic", false, mask_generic},
};

static bool
is_word(const text *argument, const char *word)
{
	Characters characters = to_characters(argument);

	trim(&characters);
	return pg_strcasecmp(text_to_cstring(to_text(characters)), word) == 0;
}

static const MaskKind *
find_kind(const text *name)
{
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (is_word(name, kinds[i].name))
			return &kinds[i];
	}
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown kind of mask"),
					errhint("The kinds are card, email, phone and generic.")));
}

static text *
mask_completely(const MaskKind *kind, const text *value)
{
	Characters result = to_characters(value);

	for (int i = 0; i < result.length; i++)
	{
		if (!kind->keeps_dashes || result.at[i] != '-')
			result.at[i] = MASK_CHARACTER;
	}
	return to_text(result);
}

/* NULL for a malformed or too short value. */
static text *
mask_partially(const MaskKind *kind, const text *value)
{
	Characters result = to_characters(value);

	return kind->mask_partially(&result) ? to_text(result) : NULL;
}

/* NULL for a malformed value, or one shorter than the pattern. */
static text *
mask_by_pattern(const MaskKind *kind, const text *value, const text *pattern)
{
	Characters input = to_characters(value);
	Characters result = to_characters(pattern);

	if (memchr(VARDATA_ANY(pattern), '#', VARSIZE_ANY_EXHDR(pattern)) == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown mode of mask"),
						errhint("The modes are partial, complete, or a pattern in which # keeps "
								"a character.")));
	if (kind->mask_partially != mask_generic)
	{
		if (mask_partially(kind, value) == NULL)
			return NULL;
		trim(&input);
	}
	if (input.length < result.length)
		return NULL;

	for (int i = 0; i < result.length; i++)
	{
		if (result.at[i] == '#')
			result.at[i] = input.at[i];
	}
	return to_text(result);
}

PG_FUNCTION_INFO_V1(toolbox_mask);
Datum
toolbox_mask(PG_FUNCTION_ARGS)
{
	const text *value = PG_GETARG_TEXT_PP(0);
	const MaskKind *kind = find_kind(PG_GETARG_TEXT_PP(1));
	const text *mode = PG_GETARG_TEXT_PP(2);
	text *result = NULL;

	if (is_word(mode, "partial"))
		result = mask_partially(kind, value);
	else if (!is_word(mode, "complete"))
		result = mask_by_pattern(kind, value, mode);
	PG_RETURN_TEXT_P(result != NULL ? result : mask_completely(kind, value));
}
