# The next release is staged over HTTP. The modules around this one see that pods keep running.
use Mojo::Base 'FastIOV::Update', -signatures;

sub run ($self, @) {
    my $began = time;
    $self->stage;
    $self->keep(figures => {%{$self->kept('figures')}, staging_s => time - $began});
    $self->expect_slots('staged', $self->next_version . ' counted', $self->this_version . ' good');
    return;
}

1;
