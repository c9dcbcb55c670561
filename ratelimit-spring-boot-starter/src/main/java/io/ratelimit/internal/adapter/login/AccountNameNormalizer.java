package io.ratelimit.internal.adapter.login;

import java.text.Normalizer;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Normalizes account names, so that all spellings of one account name share one quota of failed logins. */
final class AccountNameNormalizer {
    /** Longer names are truncated to this length, which bounds the cost of normalization. */
    private static final int MAX_NAME_LENGTH = 1000;

    /** Accents, invisible characters and elongation characters, which database collations ignore. */
    private static final Pattern IGNORABLE_CHARACTERS =
            Pattern.compile("[\\p{M}\\p{Cf}\\p{Cc}\\x{640}\\x{7FA}\\x{180A}&&[^\\s]]+");

    private static final Pattern WHITESPACE = Pattern.compile("\\p{IsWhite_Space}+");

    /** A letter such as ø or ł has no decomposition, but its Unicode name gives its base letter. */
    private static final Pattern MODIFIED_LETTER =
            Pattern.compile("LATIN SMALL (?:LETTER|LIGATURE) ([AO]E|[A-Z])(?: WITH .*)?");

    /** The base letters of the Latin code points seen so far, because looking up a Unicode name is slow. */
    private static final Map<Integer, String> BASE_LETTERS = new ConcurrentHashMap<>();

    private AccountNameNormalizer() {}

    /**
     * Returns the normal form of {@code name}. A name that contains ß has a second normal form, because database
     * collations equate ß with either ss or s.
     */
    static List<String> getNormalForms(String name) {
        return name.indexOf('ß') < 0
                ? List.of(normalize(name))
                : List.of(normalize(name), normalize(name.replace('ß', 's')));
    }

    /**
     * Returns a form of {@code name} that is independent of case, accents, invisible characters, repeated spaces, and
     * the script of digits and kana.
     */
    static String normalize(String name) {
        if (isPlainAscii(name)) {
            return name.toLowerCase(Locale.ROOT);
        }
        // Remove padding before truncation, so that padding cannot move the name's letters beyond MAX_NAME_LENGTH.
        String visibleName = WHITESPACE
                .matcher(IGNORABLE_CHARACTERS.matcher(name).replaceAll(""))
                .replaceAll(" ");
        String decomposedName = Normalizer.normalize(foldCase(visibleName), Normalizer.Form.NFKD);
        StringBuilder baseLetters = new StringBuilder(decomposedName.length());
        IGNORABLE_CHARACTERS
                .matcher(decomposedName)
                .replaceAll("")
                .codePoints()
                .forEach(codePoint -> appendBaseCharacters(codePoint, baseLetters));
        return Normalizer.normalize(
                WHITESPACE.matcher(baseLetters).replaceAll(" ").strip(), Normalizer.Form.NFC);
    }

    /** Returns whether {@code name} has only visible ASCII characters, and needs no truncation. */
    private static boolean isPlainAscii(String name) {
        return name.length() <= MAX_NAME_LENGTH
                && name.chars().allMatch(character -> character > ' ' && character <= '~');
    }

    private static void appendBaseCharacters(int codePoint, StringBuilder output) {
        if (Character.isDigit(codePoint)) {
            output.append(Character.digit(codePoint, 10));
        } else if (codePoint == 'ð') {
            output.append('d');
        } else if (codePoint >= 'ァ' && codePoint <= 'ヶ') {
            output.appendCodePoint(codePoint - 'ァ' + 'ぁ');
        } else if (codePoint >= 128 && Character.UnicodeScript.of(codePoint) == Character.UnicodeScript.LATIN) {
            output.append(BASE_LETTERS.computeIfAbsent(codePoint, AccountNameNormalizer::findBaseLetters));
        } else {
            output.appendCodePoint(codePoint);
        }
    }

    private static String findBaseLetters(int codePoint) {
        Matcher letterMatcher = MODIFIED_LETTER.matcher(String.valueOf(Character.getName(codePoint)));
        return letterMatcher.matches()
                ? letterMatcher.group(1).toLowerCase(Locale.ROOT)
                : Character.toString(codePoint);
    }

    /**
     * Trims and truncates {@code name} and folds its case, but keeps accents. Lockouts that version 0.2.0 stored use
     * this form as their key.
     */
    static String foldCase(String name) {
        String trimmedName = name.trim().strip();
        String truncatedName = Normalizer.normalize(
                trimmedName.substring(0, Math.min(trimmedName.length(), MAX_NAME_LENGTH)), Normalizer.Form.NFKC);
        // The conversion to upper case maps ß and ss, and both forms of sigma, to the same characters.
        String foldedName =
                truncatedName.toLowerCase(Locale.ROOT).toUpperCase(Locale.ROOT).toLowerCase(Locale.ROOT);
        return Normalizer.normalize(foldedName, Normalizer.Form.NFKC).trim().strip();
    }
}
